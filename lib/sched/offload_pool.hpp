#pragma once

#include <colane/base/intrusive_list.hpp>
#include <colane/base/priority.hpp>
#include <colane/sched/executor.hpp>
#include <colane/sched/offload.hpp>

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

namespace colane::detail {

/// One rank's threads for blocking work. A thread is started only when all the others are busy.
class offload_pool {
 public:
  static constexpr std::size_t most_threads = 8;

  explicit offload_pool(executor rank) noexcept : rank_(std::move(rank)) {}
  /// Waits for the jobs that have begun.
  ~offload_pool();

  void submit(offload_job& job, priority level);
  /// Returns false if the job has begun.
  bool withdraw(offload_job& job) noexcept;

 private:
  void add_thread();
  void serve();

  executor rank_;
  std::mutex mutex_;
  std::condition_variable work_;
  per_lane<intrusive_list<offload_job>> queued_;
  std::size_t unfinished_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace colane::detail
