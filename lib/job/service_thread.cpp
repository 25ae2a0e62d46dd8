#include <colane/base/log.hpp>
#include <colane/job/service_thread.hpp>
#include <colane/sched/background_thread.hpp>
#include <colane/sched/memory_guard.hpp>

#include <cstdlib>
#include <new>

namespace colane::job {

std::thread start_service_thread(service& loop, std::string owner) {
  return detail::start_background_thread("service", [&loop, owner = std::move(owner)] {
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
}

}  // namespace colane::job
