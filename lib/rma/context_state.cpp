#include <colane/rma/context_state.hpp>

namespace colane::rma {

detail::progress quiet_operation::start_waiting(detail::waiter& starter) noexcept {
  return start_with(starter, [&] {
    failure_ = std::exchange(context_->unreported_, nullptr);
    unfinished_ = context_->unfinished_;
    if (unfinished_ == 0) return failure_ ? fail(failure_) : succeed();
    epoch_ = ++context_->epoch_;
    context_->quiets_.push_back(*this);
  });
}

void quiet_operation::cancel() noexcept {
  if (!pending()) return;
  unlink();
  fail(failure_ ? failure_ : detail::cancellation());
}

bool context_state::add(ordered_access& added, int world_rank) {
  flow& way = flows_[world_rank];
  if (unfinished_++ == 0) self_ = shared_from_this();
  added.epoch = epoch_;
  added.after = fence_;
  const bool free = way.held.empty() && way.allows(added);
  (free ? way.running : way.held).push_back(added);
  return free;
}

void context_state::remove(ordered_access& ended, int world_rank, const std::exception_ptr& failure, bool reported,
                           detail::urgency when) noexcept {
  ended.unlink();
  if (ended.epoch < fence_) --before_fence_;
  const bool failed = failure && failure != detail::cancellation();
  for (quiet_operation& quiet : quiets_) {
    if (ended.epoch >= quiet.epoch_) continue;
    if (failed && !quiet.failure_) quiet.failure_ = failure;
    reported = true;
    if (--quiet.unfinished_ != 0) continue;
    quiet.unlink();
    quiet.failure_ ? quiet.fail(quiet.failure_, when) : quiet.succeed(when);
  }
  if (failed && !reported && !unreported_) unreported_ = failure;

  // One that proceeds may fail at once, and come back here.
  if (flow& way = flows_[world_rank]; !std::exchange(way.releasing, true)) {
    while (!way.held.empty() && way.allows(way.held.front())) {
      ordered_access& next = way.held.pop_front();
      way.running.push_back(next);
      next.proceed();
    }
    way.releasing = false;
  }
  if (--unfinished_ == 0) std::shared_ptr<context_state>().swap(self_);
}

}  // namespace colane::rma
