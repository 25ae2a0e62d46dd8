// Prints how many nanoseconds a cache line takes from the first available core to the second.

#include "bench/common/placement.hpp"

#include <cstdio>
#include <thread>

int main() {
  using bench::crossing_probe;
  const auto turn = std::make_shared<crossing_probe::counter>(0);
  const std::jthread other([&] {
    bench::pin_to_nth_core(1);
    crossing_probe(turn, 1).measure();
  });
  bench::pin_to_nth_core(0);
  std::printf("%.1f\n", crossing_probe(turn, 0).measure());
}
