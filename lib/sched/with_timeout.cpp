#include <colane/sched/with_timeout.hpp>

#include <array>
#include <cstdio>

namespace colane::detail {

void throw_timed_out(std::chrono::nanoseconds limit, int peer) {
  std::array<char, 64> text{};
  (void)std::snprintf(text.data(), text.size(), "the operation did not finish within %g s",
                      std::chrono::duration<double>(limit).count());
  throw error(errc::timed_out, text.data(), peer);
}

}  // namespace colane::detail
