#pragma once

#include "bench/common/command_line.hpp"
#include "bench/common/report.hpp"
#include "bench/common/timing.hpp"

#include <cstddef>
#include <functional>
#include <vector>

namespace bench {

/// A rank's place in a job whose calls block: a twin's, or colane's through `block_on`. By default it is alone.
struct company {
  int rank = 0;
  int size = 1;
  std::function<void()> barrier = [] {};
  std::function<double(double)> slowest = [](double seconds) { return seconds; };
};

/// Times batches of `repeat(iterations)`, which every rank runs.
template <class Repeat>
figures time_batches(const company& world, const trial& measured, std::size_t operations_per_iteration, Repeat repeat) {
  batches timing(measured);
  while (!timing.done()) {
    world.barrier();
    const clock::time_point start = clock::now();
    repeat(timing.iterations());
    timing.record(world.slowest(seconds_since(start)));
  }
  return timing.summary(operations_per_iteration);
}

/// A row for each trial, except those for which `measure` gives no figures because its library lacks the operation.
std::vector<row> measure_each(const company& world, const suite& definition, const request& asked,
                              const std::function<figures(const trial&)>& measure);

}  // namespace bench
