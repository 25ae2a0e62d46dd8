#include "bench/common/blocking_loops.hpp"
#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"
#include "bench/driver.hpp"

namespace bench {
namespace {

task<void> sum(team world, std::span<float> values, std::size_t calls) {
  for (; calls > 0; --calls) {
    touch(values);
    co_await world.allreduce(values, colane::sum);
  }
}

task<figures> measure(team world, const trial& measured) {
  const auto data = collective_data::for_allreduce_in_place(measured, world.rank(), world.size());
  const repeater repeat = [&](std::size_t calls) { return sum(world, data.in(), calls); };
  figures result = co_await time_batches(world, measured, 1, repeat);
  data.prepare();
  co_await repeat(1);
  data.check();
  co_return result;
}

figures measure_blocking(colane::runtime& self, const company& ranks, const trial& measured) {
  const team world = self.world();
  return time_allreduce(ranks, measured,
                        [&](std::span<float> values) { self.block_on(world.allreduce(values, colane::sum)); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run(bench::allreduce_suite(), bench::measure, argc, argv, bench::measure_blocking);
}
