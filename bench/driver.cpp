#include "bench/driver.hpp"

#include "bench/common/command_line.hpp"
#include "bench/common/report.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <stdexcept>

namespace bench {
namespace {

block allocate_buffer(std::size_t size) {
  auto owner = std::make_shared<colane::buffer<std::byte>>(size);
  // Ordinary memory has its pages in place too.
  std::ranges::fill(*owner, std::byte{0});
  return {owner, *owner};
}

task<void> measure_all(team world, const suite& definition, task<figures> (*measure)(team, const trial&),
                       const request& asked) {
  check_ranks(definition, world.size());
  report results{.library = "colane", .ranks = world.size()};
  for (const trial& each : asked.trials) {
    try {
      figures values = co_await measure(world, each);
      results.rows.push_back({each, std::move(values)});
    } catch (const std::exception& failure) {
      throw std::runtime_error(describe(each) + ": " + failure.what());
    }
    co_await world.barrier();
  }
  results.transport = world.link_info(world.size() - 1).transport;
  if (world.rank() == 0) print(definition, results, asked.json);
}

}  // namespace

task<double> slowest(team world, double seconds) {
  co_await world.allreduce(seconds, colane::max);
  co_return seconds;
}

task<figures> time_batches(team world, const trial& measured, std::size_t operations_per_iteration,
                           const repeater& repeat) {
  batches timing(measured);
  while (!timing.done()) {
    co_await world.barrier();
    const clock::time_point start = clock::now();
    co_await repeat(timing.iterations());
    const double seconds = co_await slowest(world, seconds_since(start));
    timing.record(seconds);
  }
  co_return timing.summary(operations_per_iteration);
}

int run(const suite& definition, task<figures> (*measure)(team, const trial&), int argc, char** argv) {
  const request asked = read_command_line(definition, {ordinary_memory, {"buffer", allocate_buffer}}, argc, argv);
  return colane::run([&](team world) { return measure_all(world, definition, measure, asked); });
}

}  // namespace bench
