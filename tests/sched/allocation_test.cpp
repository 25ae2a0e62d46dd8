#include "tests/sched/fixture.hpp"

#include <cstdlib>
#include <new>
#include <vector>

namespace {
std::size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace colane::testing {
namespace {

TEST_CASE_METHOD(rank_fixture, "Warm tasks, combinators and synchronisation make no heap allocation") {
  mutex shared;
  channel<int> numbers(2);
  event never;
  std::vector<detail::yield_operation> yields(64);
  const auto round = [&]() -> task<> {
    co_await when_all(yields);
    co_await when_all(give(1), with_priority(priority::high, give(2, 1ms)), as_result(with_timeout(yield(), 1s)));
    co_await when_any(never.wait(), sleep_for(1ms));
    co_await when_all(numbers.send(1), numbers.recv());
    co_await with_task_group([](task_group& group) { group.spawn(yield()); });
    const mutex::guard held = co_await shared.lock();
  };
  const std::size_t cold = allocations;
  run(round());
  const std::size_t warm = allocations;
  for (int i = 0; i < 100; ++i) run(round());
  const std::size_t after = allocations;
  CHECK(warm > cold);
  CHECK(after == warm);
}

}  // namespace
}  // namespace colane::testing
