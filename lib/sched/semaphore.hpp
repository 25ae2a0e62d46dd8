#pragma once

#include <colane/sched/wait_queue.hpp>

#include <cstddef>

namespace colane {

/// Counts permits for the tasks of one rank. High waiters are served first, and the rest in order.
class semaphore {
 public:
  /// It starts with `permits` free, and has no upper limit.
  explicit semaphore(std::size_t permits = 0) noexcept : permits_(permits) {}

  /// Takes a permit if one is free.
  [[nodiscard]] bool try_acquire() noexcept {
    if (permits_ == 0) return false;
    --permits_;
    return true;
  }

  /// Takes a permit, waiting for one if it must. If it is cancelled, it takes none.
  auto acquire() noexcept { return detail::gate_operation<semaphore, &semaphore::try_acquire>(*this, waiting_); }

  /// Adds permits, which go to the waiters first.
  void release(std::size_t permits = 1) noexcept {
    for (; permits > 0 && !waiting_.empty(); --permits) waiting_.pop().succeed();
    permits_ += permits;
  }

  /// The permits that are free now.
  [[nodiscard]] std::size_t available() const noexcept { return permits_; }

 private:
  detail::wait_queue<> waiting_;
  std::size_t permits_;
};

}  // namespace colane
