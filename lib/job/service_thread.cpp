#include <colane/base/error.hpp>
#include <colane/base/log.hpp>
#include <colane/job/service_thread.hpp>
#include <colane/sched/memory_guard.hpp>
#include <colane/sched/topology.hpp>

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <new>

namespace colane::job {
namespace {

struct signal_block {
  signal_block() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
  }
  ~signal_block() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  sigset_t before{};
};

}  // namespace

std::thread start_service_thread(service& loop, std::string owner) try {
  const signal_block inherited;
  std::thread started([&loop, owner = std::move(owner)] {
    ::pthread_setname_np(::pthread_self(), "colane-service");
    const detail::memory_guard guard;
    for (;;) {
      try {
        return loop.run();
      } catch (const std::bad_alloc&) {
        // A step of linking or of liveness is lost, and ranks here and elsewhere would wait for it for ever.
        detail::log("the service thread has no memory left, so this process ends");
        std::_Exit(1);
      } catch (const std::exception& failure) {
        detail::log("the service thread of " + owner + ": " + failure.what());
      }
    }
  });
  detail::topology::get().unpin(started);
  return started;
} catch (const std::system_error& failure) {
  throw error(errc::limit_exceeded,
              std::string("starting the service thread (is memory or ulimit -u used up?): ") + failure.what());
}

}  // namespace colane::job
