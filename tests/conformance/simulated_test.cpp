#include "tests/conformance/scenario.hpp"
#include "tests/sim/cluster.hpp"

#include <catch2/catch.hpp>

#include <string>

namespace colane::conformance {
namespace {

void simulate(const scenario& chosen, std::uint64_t seed) {
  sim::cluster job({.ranks = 2 + static_cast<int>(seed % 3), .seed = seed});
  here = {.largest = least_large_size, .block = sim::compute, .die = [&job](int rank) { job.kill(rank); }};
  if (chosen.leaves != aftermath::uncaught) {
    CHECK_NOTHROW(job.run(chosen.run));
    CHECK(job.killed(1) == (chosen.leaves == aftermath::sigkilled));
    return;
  }
  std::vector<std::exception_ptr> uncaught = job.try_run(chosen.run);
  REQUIRE(uncaught[1]);
  CHECK_THROWS_WITH(std::rethrow_exception(std::exchange(uncaught[1], nullptr)), Catch::Contains("gives up"));
  for (const std::exception_ptr& other : uncaught) {
    if (other) std::rethrow_exception(other);
  }
}

// Choose one with `-c NAME`. A simulation has one thread, so what needs more is left to the other drivers.
TEST_CASE("every scenario passes on the simulated transport") {
  for (const scenario& each : all_scenarios()) {
    if (each.needs_threads) continue;
    SECTION(std::string(each.name)) {
      for (const std::uint64_t seed : sim::seeds(8)) {
        CAPTURE(seed);
        simulate(each, seed);
      }
    }
  }
}

}  // namespace
}  // namespace colane::conformance
