#include "bench/common/blocking_loops.hpp"
#include "bench/gloo/driver.hpp"

namespace bench::over_gloo {
namespace {

figures measure(const context& ranks, const company& world, const trial& measured) {
  return time_allreduce(world, measured,
                        [&](std::span<float> values) { allreduce(ranks, values, values, gloo::sum<float>); });
}

}  // namespace
}  // namespace bench::over_gloo

int main(int argc, char** argv) {
  return bench::over_gloo::run(bench::allreduce_suite(), bench::over_gloo::measure, argc, argv);
}
