#pragma once

#include <colane/observe/rank_tracer.hpp>
#include <colane/observe/trace_file.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

namespace colane::observe {

/// The tracers of one process's ranks, and the thread that writes their events out, so that no rank waits for a disk.
class trace_writer {
 public:
  /// A process's place in its job.
  struct part {
    std::string job;  ///< The same in all its processes, and in no other job.
    int host = 0;
    int first_rank = 0;
    int ranks = 1;
  };

  /// `setting` is the value of `COLANE_TRACE`. Throws an `error` if the file cannot be written.
  trace_writer(const std::string& setting, const part& ours);
  trace_writer(const trace_writer&) = delete;
  trace_writer& operator=(const trace_writer&) = delete;
  /// Writes what is left.
  ~trace_writer();

  detail::tracer& tracer_of(int world_rank) { return tracers_.at(static_cast<std::size_t>(world_rank - first_rank_)); }

 private:
  void write_until_stopped();
  /// Returns whether to stop after one more write.
  bool pause();

  trace_file file_;
  int first_rank_;
  std::deque<rank_tracer> tracers_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace colane::observe
