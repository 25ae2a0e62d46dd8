#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <optional>
#include <vector>

namespace bench {
namespace {

task<void> take_turns(std::size_t turns) {
  for (; turns > 0; --turns) co_await colane::yield();
}

task<void> yield(std::size_t turns) {
  std::vector<task<void>> tasks;
  for (std::size_t each = 0; each < tasks_together; ++each) tasks.push_back(take_turns(turns));
  co_await colane::when_all(tasks);
}

[[gnu::noinline]] task<void> count(std::size_t& counted) {
  ++counted;
  co_return;
}

task<void> call(std::size_t groups) {
  std::size_t counted = 0;
  for (std::size_t each = 0; each < groups * tasks_together; ++each) co_await count(counted);
  if (counted != groups * tasks_together) wrong_data("call", counted);
}

task<void> spawn(std::size_t groups) {
  std::size_t counted = 0;
  const auto fill = [&](colane::task_group& group) -> task<void> {
    for (std::size_t each = 0; each < tasks_together; ++each) group.spawn(count(counted));
    co_return;
  };
  for (std::size_t group = 0; group < groups; ++group) co_await colane::with_task_group(fill);
  if (counted != groups * tasks_together) wrong_data("task", counted);
}

task<void> produce(colane::channel<std::size_t>& queue, std::size_t items) {
  for (std::size_t item = 0; item < items; ++item) co_await queue.send(item);
}

task<void> consume(colane::channel<std::size_t>& queue, std::size_t items) {
  for (std::size_t item = 0; item < items; ++item) {
    const std::optional<std::size_t> got = co_await queue.recv();
    if (got != item) wrong_data("item", item);
  }
}

task<void> channel(std::size_t groups) {
  colane::channel<std::size_t> queue(1);
  co_await colane::when_all(produce(queue, groups * tasks_together), consume(queue, groups * tasks_together));
}

task<figures> measure(team world, const trial& measured) {
  const std::string_view name = measured.name;
  const repeater repeat = name == "yield" ? yield : name == "call" ? call : name == "spawn" ? spawn : channel;
  figures result = co_await time_batches(world, measured, tasks_together, repeat);
  co_return result;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::tasks_suite(), bench::measure, argc, argv); }
