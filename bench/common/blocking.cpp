#include "bench/common/blocking.hpp"

#include "bench/common/placement.hpp"

#include <stdexcept>

namespace bench {

std::vector<row> measure_each(const company& world, const suite& definition, const request& asked,
                              const std::function<figures(const trial&)>& measure) {
  check_ranks(definition, world.size);
  crossing_probe probe = crossing_probe::through_file(asked.probe, world.rank, world.size);
  // A rank may leave the first barrier while its connection, which the probe does not drive, is still being made.
  world.barrier();
  world.barrier();
  double before = probe.measure();
  std::vector<row> rows;
  for (const trial& each : asked.trials) {
    figures values;
    try {
      values = measure(each);
    } catch (const std::exception& failure) {
      throw std::runtime_error(describe(each) + ": " + failure.what());
    }
    world.barrier();
    const double after = probe.measure();
    if (!values.empty()) rows.push_back({each, std::move(values), {before, after}});
    before = after;
  }
  return rows;
}

}  // namespace bench
