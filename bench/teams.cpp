#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <algorithm>
#include <vector>

namespace bench {
namespace {

task<team> make(const team& world, bool splits) { return splits ? world.split(0, -world.rank()) : world.dup(); }

task<void> make_and_release(team world, bool splits, bool fresh, std::size_t calls) {
  for (; calls > 0; calls -= std::min(calls, teams_held(fresh))) {
    std::vector<team> held;
    while (held.size() < std::min(calls, teams_held(fresh))) {
      const team made = co_await make(world, splits);
      if (made.rank() != (splits ? world.size() - 1 - world.rank() : world.rank())) wrong_data("team", held.size());
      held.push_back(made);
    }
  }
}

task<figures> measure(team world, const trial& measured) {
  const repeater repeat = [&](std::size_t calls) {
    return make_and_release(world, measured.name.starts_with("split"), measured.name.ends_with("new"), calls);
  };
  figures result = co_await time_batches(world, measured, 1, repeat);
  co_return result;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::teams_suite(), bench::measure, argc, argv); }
