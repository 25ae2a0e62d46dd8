#pragma once

#include <colane/sched/wait_queue.hpp>

namespace colane {

/// A flag that tasks of one rank can wait for, by `co_await event` or `co_await event.wait()`.
class event {
 public:
  /// Wakes all who wait, even if `reset` follows at once.
  void set() noexcept {
    set_ = true;
    while (!waiting_.empty()) waiting_.pop().succeed();
  }
  /// Makes later waits wait for the next `set`.
  void reset() noexcept { set_ = false; }
  /// Whether a wait would end at once.
  [[nodiscard]] bool is_set() const noexcept { return set_; }

  /// Ends once the event is set.
  auto wait() noexcept { return detail::gate_operation<event, &event::is_set>(*this, waiting_); }
  /// For the library: lets `co_await` and the combinators take the event itself.
  auto as_operation() noexcept { return wait(); }

 private:
  detail::wait_queue<> waiting_;
  bool set_ = false;
};

}  // namespace colane
