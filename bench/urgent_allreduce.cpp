#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <cstdint>

namespace bench {
namespace {

task<void> vote(team world, ping_log& log) {
  while (!log.done()) {
    std::uint64_t value = log.answered();
    co_await colane::sleep_until(log.due(value));
    co_await world.allreduce(value, colane::sum);
    log.record(value, world.size());
  }
}

task<void> sum_in_bulk(team world, std::span<float> values, std::size_t calls, clock::time_point& end) {
  for (; calls > 0; --calls) {
    for (std::span<float> rest = values; !rest.empty(); rest = touch_slice(rest)) co_await colane::yield();
    co_await world.allreduce(values, colane::sum);
  }
  end = clock::now();
}

task<figures> measure(team world, const trial& measured) {
  const auto data = collective_data::for_allreduce_in_place(measured, world.rank(), world.size());
  data.prepare();
  co_await world.barrier({.priority = colane::priority::high});
  const clock::time_point start = clock::now();
  clock::time_point end;
  co_await sum_in_bulk(world, data.in(), 1, end);
  const double seconds_each = co_await slowest(world, seconds_since(start));
  const background_load load(measured, seconds_each);
  data.check();

  ping_log log(load.pings);
  // Ranks leave the second barrier closer together than the first, and each starts its own schedule then.
  co_await world.barrier({.priority = colane::priority::high});
  co_await world.barrier({.priority = colane::priority::high});
  log.start();
  co_await colane::when_all(colane::with_priority(colane::priority::high, vote(world, log)),
                            sum_in_bulk(world, data.in(), load.operations, end));
  co_return log.summary(load.operations * measured.size, end);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::urgent_allreduce_suite(), bench::measure, argc, argv); }
