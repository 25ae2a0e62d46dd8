#pragma once

#include <colane/base/intrusive_list.hpp>
#include <colane/sched/operation.hpp>
#include <colane/sched/scheduler.hpp>

namespace colane::detail {

/// An operation that stands in a `wait_queue` while it is pending.
class queued_operation : public leaf_operation, public list_hook {
 public:
  void cancel() noexcept {
    if (!linked()) return;
    unlink();
    fail(cancellation());
  }
};

/// Those who wait for one thing: the high ones first, and each kind in order of arrival.
template <class Op = queued_operation>
class wait_queue {
 public:
  wait_queue() = default;
  ~wait_queue() {
    if (!empty()) fail_all(make_failure(errc::invalid_argument, "what the task waited for was destroyed"));
  }

  [[nodiscard]] bool empty() const noexcept { return lanes_.high.empty() && lanes_.normal.empty(); }
  void push(Op& op, const waiter& starter) noexcept { lanes_[starter.sched->dispatch_level_of(starter)].push_back(op); }
  Op& front() noexcept { return (lanes_.high.empty() ? lanes_.normal : lanes_.high).front(); }
  Op& pop() noexcept { return (lanes_.high.empty() ? lanes_.normal : lanes_.high).pop_front(); }
  intrusive_list<Op>& operator[](priority level) noexcept { return lanes_[level]; }

  void fail_all(const std::exception_ptr& failure) noexcept {
    while (!empty()) pop().fail(failure);
  }

 private:
  per_lane<intrusive_list<Op>> lanes_;
};

/// Succeeds at once if `gate.*Pass` returns true, and otherwise waits in `queue`.
template <class Gate, auto Pass>
class [[nodiscard("a wait does nothing until it is awaited")]] gate_operation final : public queued_operation {
 public:
  gate_operation(Gate& gate, wait_queue<>& queue) noexcept : gate_(&gate), queue_(&queue) {}

  progress start(waiter& starter) noexcept {
    return start_with(starter, [&] { (gate_->*Pass)() ? succeed() : queue_->push(*this, starter); });
  }
  void result() const { rethrow_failure(); }

 private:
  Gate* gate_;
  wait_queue<>* queue_;
};

}  // namespace colane::detail
