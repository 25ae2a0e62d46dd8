#include <colane/sched/offload_pool.hpp>
#include <colane/sched/scheduler.hpp>
#include <colane/sched/topology.hpp>

namespace colane::detail {

progress offload_job::start(waiter& starter) noexcept {
  return start_with(starter, [&] { starter.sched->offloads().submit(*this, starter.level); });
}

void offload_job::cancel() noexcept {
  if (pending() && awaited_by()->sched->offloads().withdraw(*this)) fail(cancellation());
}

offload_pool::~offload_pool() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void offload_pool::submit(offload_job& job, priority level) {
  {
    const std::scoped_lock lock(mutex_);
    if (unfinished_ >= threads_.size() && threads_.size() < most_threads) add_thread();
    queued_[level].push_back(job);
    ++unfinished_;
  }
  work_.notify_one();
}

bool offload_pool::withdraw(offload_job& job) noexcept {
  const std::scoped_lock lock(mutex_);
  if (!job.linked()) return false;
  job.unlink();
  --unfinished_;
  return true;
}

// The lock is held, so the new thread takes no job before it has left the rank's core.
void offload_pool::add_thread() {
  const topology& host = topology::get();
  try {
    host.unpin(threads_.emplace_back(&offload_pool::serve, this));
  } catch (const std::system_error& failure) {
    if (threads_.empty()) throw error(errc::limit_exceeded, std::string("starting a thread: ") + failure.what());
  }
}

void offload_pool::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_.wait(lock, [this] { return closing_ || !queued_.high.empty() || !queued_.normal.empty(); });
    if (closing_) return;
    offload_job& job = (queued_.high.empty() ? queued_.normal : queued_.high).pop_front();
    lock.unlock();
    std::exception_ptr thrown;
    try {
      job.execute();
    } catch (...) {
      thrown = std::current_exception();
    }
    lock.lock();
    --unfinished_;
    // The notice only queues the task, at the task's own priority.
    rank_.post([&job, failure = std::move(thrown)] { failure ? job.fail(failure) : job.succeed(); }, priority::high);
  }
}

}  // namespace colane::detail
