#pragma once

#include <colane/coll/collective_run.hpp>
#include <colane/coll/team_state.hpp>
#include <colane/core/receive.hpp>
#include <colane/core/send.hpp>

namespace colane::coll {

/// A small allreduce or a barrier of two ranks: one send and one receive, with no coroutine. It is the `exchange` step
/// written out, because there the library's own work is as long as the way between two cores.
class pair_exchange final : public collective_run, private core::payload_sink {
 public:
  static bool suits(team_state& team, const call& arguments, const choice& chosen, const waiter& starter) noexcept {
    return team.size() == 2 && chosen.method->exchanges && chosen.radix >= 2 &&
           arguments.in.size() <= std::min(chosen.segment, detail::scheduler::slice_bytes) &&
           arguments.combine == nullptr && team.collectives().empty() && !starter.cancelled;
  }

  pair_exchange(team_state& team, const call& arguments, core::signature signature, waiter& starter,
                std::exception_ptr& failure) noexcept
      : collective_run(team, arguments, signature, starter, failure),
        send_(team, 1 - rank(), in(), arguments.options, signature_, arguments.element_size),
        receive_(team, 1 - rank(), *this, in().size(), arguments.options, signature_) {}

  detail::progress start() noexcept {
    const detail::progress sent = send_.start(*this);
    sched->run_deferred();  // the message travels while the receive is posted
    enter();
    if (sent != detail::progress::succeeded) [[unlikely]]
      prepare_for_late_send();
    if (receive_.start(*this) == detail::progress::failed) [[unlikely]]
      note_failure();
    if (over()) return conclude();
    held_ = false;
    return detail::progress::pending;
  }

  void cancel() noexcept override {
    if (std::exchange(cancelled, true)) return;
    holding([&] {
      send_.cancel();
      receive_.cancel();
    });
  }

 private:
  [[nodiscard]] const kernel_table& kernels() const noexcept { return static_cast<team_state&>(group_).kernels(); }
  [[nodiscard]] bool over() const noexcept { return !receive_.pending() && !send_.pending() && !follow_up_is_due(); }

  // The result must not overwrite what has yet to be sent.
  [[gnu::cold]] void prepare_for_late_send() noexcept {
    if (!send_.pending()) return note_failure();
    if (in().data() == out().data()) staged_ = scratch(in().size());
  }

  [[gnu::cold]] void note_failure() noexcept {
    try {
      send_.result();
      receive_.result();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  void take(std::size_t offset, const_bytes piece) noexcept override {
    if (!staged_.memory().empty()) [[unlikely]]
      return detail::copy_bytes(staged_.memory().data() + offset, piece);
    reduce(offset, piece);
  }

  void reduce(std::size_t offset, const_bytes theirs) const noexcept {
    const std::byte* const mine = in().data() + offset;
    const bytes result = out().subspan(offset, theirs.size());
    kernels().find(call_.op, call_.type)(result.data(), rank() == 0 ? mine : theirs.data(),
                                         rank() == 0 ? theirs.data() : mine, result.size(), nullptr);
    if (call_.op == reduce_op::avg) kernels().divide(call_.type, result, 2);
  }

  void finished(detail::progress outcome, detail::urgency when) noexcept override {
    if (outcome == detail::progress::failed) [[unlikely]]
      note_failure();
    if (!held_ && over()) parent->finished(conclude(), when);
  }

  void follow_up() noexcept override {
    holding([&] { revoke(); });
  }

  template <class Action>
  void holding(Action action) noexcept {
    held_ = true;
    action();
    held_ = false;
    finished(detail::progress::succeeded, detail::urgency::normal);
  }

  detail::progress conclude() noexcept {
    if (!staged_.memory().empty() && !failure_) [[unlikely]]
      reduce(0, staged_.memory());
    return leave();
  }

  core::send_operation send_;
  core::receive_operation receive_;
  scratch staged_;
};

}  // namespace colane::coll
