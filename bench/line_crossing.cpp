// Prints how many nanoseconds a cache line takes from the first available core to the second. A virtual machine's
// cores move, and every shared-memory figure moves with this one.

#include "bench/common/timing.hpp"

#include <sched.h>

#include <atomic>
#include <cstdio>
#include <limits>
#include <thread>

namespace {

constexpr int batch_count = 20;
constexpr int crossings_per_batch = 2000;

alignas(128) std::atomic<int> turn{0};

void pin_to_nth(const cpu_set_t& allowed, int nth) {
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed) || nth-- > 0) ++cpu;
  cpu_set_t one{};
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
}

void take_turns(int first, int end) {
  for (int mine = first; mine < end; mine += 2) {
    while (turn.load(std::memory_order_acquire) != mine) {
    }
    turn.store(mine + 1, std::memory_order_release);
  }
}

}  // namespace

int main() {
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) {
    std::fputs("line_crossing needs two cores\n", stderr);
    return 1;
  }
  const std::jthread other([&] {
    pin_to_nth(allowed, 1);
    take_turns(1, batch_count * crossings_per_batch);
  });
  pin_to_nth(allowed, 0);
  double best = std::numeric_limits<double>::max();
  for (int batch = 0; batch < batch_count; ++batch) {
    const auto start = bench::clock::now();
    take_turns(batch * crossings_per_batch, (batch + 1) * crossings_per_batch);
    best = std::min(best, bench::seconds_since(start));
  }
  std::printf("%.1f\n", best / crossings_per_batch * 1e9);
}
