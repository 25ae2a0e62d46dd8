#include <colane/core/endpoint.hpp>
#include <colane/core/lane_end.hpp>
#include <colane/core/remote_access.hpp>
#include <colane/rma/access.hpp>

namespace colane::rma {

/// An access that could not be done on the spot, from its start until it has taken effect at its target. It may outlive
/// its operation, and deletes itself.
class transfer final : public core::access, private ordered_access, private request_member, public pooled {
 public:
  transfer(destination to, const copy_plan* copy, const update_plan* update, priority inherited)
      : context_(*to.context), peer_(to.peer) {
    if (copy != nullptr) {
      window_state::check_exists(copy->window);
      const std::size_t size = copy->window->element_size();
      place = copy->window->check_range(peer_, copy->offset, copy->count).data.advanced(copy->offset * size);
      local = {copy->local, copy->count * size};
      reads = copy->reads;
      windows_.fill(copy->window);
    }
    if (update != nullptr) {
      window_state::check_exists(update->window);
      change = update->change;
      word = update->window->check_range(peer_, update->offset, 1).words.advanced(update->offset * change.width);
      windows_ = {copy != nullptr ? copy->window : update->window, update->window};
    }
    if (windows_[0]->parts()[peer_].world_rank != target().world_rank) {
      throw error(errc::invalid_argument, "the peer is another rank in the signal's window than in the data's");
    }
    if (const std::exception_ptr failure = doom()) std::rethrow_exception(failure);
    lane_ = &windows_[1]->lane_to(target(), to.level.value_or(context_.level.value_or(inherited)), word.way);
  }

  [[nodiscard]] bool does_nothing() const noexcept { return local.empty() && !updates(); }

  /// With `early`, `op` succeeds as soon as its source is free.
  void start_for(access_operation& op, bool early) {
    op_ = &op;
    op.started_ = this;
    early_ = early;
    start();
  }

  void start_for(request& joined, bool keeps) {
    if (keeps) {
      detail::copy_bytes(reinterpret_cast<std::byte*>(&previous), local);
      local = {reinterpret_cast<std::byte*>(&previous), local.size()};
    }
    keeps_ = keeps;
    join(joined, lane_->sched);
    start();
  }

  void cancel() noexcept override {
    if (begun) return;
    core::access::unlink();
    ended(detail::cancellation());
  }

 private:
  [[nodiscard]] const part& target() const noexcept { return windows_[1]->parts()[peer_]; }
  [[nodiscard]] detail::urgency urgency() const noexcept { return detail::urgency_of(lane_->level); }

  void start() {
    for (window_state* const used : windows_) used->access_started();
    core::remote_access& lane = lane_->one_sided();
    if (context_.add(*this, target().world_rank)) lane.start(*this);
  }

  void proceed() noexcept override { lane_->one_sided().enqueue(*this); }

  [[nodiscard]] std::exception_ptr doom() const noexcept override {
    for (window_state* const used : windows_) {
      if (std::exception_ptr failure = used->doom(used->parts()[peer_])) return failure;
    }
    return nullptr;
  }

  void handed_over() noexcept override {
    if (!early_) return;
    op_->started_ = nullptr;
    lane_->writer.succeed_at(lent_until, {std::exchange(op_, nullptr), urgency()});
  }

  [[nodiscard]] bool stands_for(const core::access& earlier) const noexcept override {
    const auto& other = static_cast<const transfer&>(earlier);
    const bool needed = other.op_ != nullptr || (other.keeps_ && !lane_->writer.has_settled(other.lent_until));
    return !needed && other.holder() == holder() && &other.context_ == &context_ && other.epoch == epoch &&
           other.windows_ == windows_;
  }

  void ended(const std::exception_ptr& failure) noexcept override {
    if (!failure && updates() && word.way == core::route::mapped) windows_[1]->wake(target());
    const bool reported = op_ != nullptr || holder() != nullptr;
    if (op_ != nullptr) {
      op_->started_ = nullptr;
      op_->previous_ = previous;
      failure ? op_->fail(failure, urgency()) : op_->succeed(urgency());
    }
    if (holder() != nullptr) leave(failure, urgency());
    context_.remove(*this, target().world_rank, failure, reported, urgency());
    for (window_state* const used : windows_) used->access_ended();
    delete this;
  }

  context_state& context_;
  std::array<window_state*, 2> windows_{};  // of the copy and of the update; the same if there is only one
  core::lane_end* lane_ = nullptr;
  access_operation* op_ = nullptr;
  int peer_;
  bool early_ = false;
  bool keeps_ = false;
};

void access_operation::cancel() noexcept {
  if (started_ != nullptr) started_->cancel();
}

void access_operation::launch(detail::waiter& starter, const copy_plan* copy, const update_plan* update) {
  if (to_.peer == no_peer) return succeed();
  auto made = std::make_unique<transfer>(to_, copy, update, starter.level);
  if (made->does_nothing()) return succeed();
  made.release()->start_for(*this, copy != nullptr && !copy->reads && !merged_root::is_above(starter));
}

void access_operation::launch(request& joined, destination to, copy_plan copy, bool keeps) noexcept try {
  if (to.peer == no_peer) return;
  window_state::check_exists(copy.window);
  copy.window->check_range(to.peer, copy.offset, copy.count);
  detail::scheduler& loop = copy.window->loop();
  auto made = std::make_unique<transfer>(to, &copy, nullptr, running_level(loop));
  if (made->does_nothing()) return;
  made.release()->start_for(joined, keeps);
  loop.run_deferred();
} catch (...) {
  joined.note_failure(std::current_exception());
}

}  // namespace colane::rma
