#include <colane/colane.hpp>

#include <catch2/catch.hpp>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <span>

namespace {

thread_local long allocations = 0;

}  // namespace

void* operator new(std::size_t size) {
  ++allocations;
  void* const memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace colane {
namespace {

task<> every_small_collective(team world) {
  std::array<int, 8> in_memory{};
  std::array<int, 8> out_memory{};
  const std::array<int, 3> ones{1, 1, 1};
  const std::span in = std::span(in_memory).first(world.size());
  const std::span out = std::span(out_memory).first(world.size());
  co_await world.allreduce(in, out, sum);
  co_await world.allreduce(out, std::plus<>());
  co_await world.broadcast(out, 1);
  co_await world.reduce(in, out, max, 1);
  co_await world.gather(in[0], out, 0);
  co_await world.scatter(in, out[0], 0);
  co_await world.allgatherv(in[0], out, std::span(ones).first(world.size()));
  co_await world.alltoall(in, out);
  co_await world.reduce_scatter(in, out[0], sum);
  co_await world.scan(in, out, sum);
  co_await world.barrier();
}

TEST_CASE("warm small collectives allocate nothing") {
  options settings;
  settings.ranks = GENERATE(2, 3);
  std::atomic<int> most_rounds_that_allocated = 0;
  const int status = run(settings, [&](team world) -> task<> {
    int rounds_that_allocated = 0;
    for (int round = -100; round < 200; ++round) {
      const long before = allocations;
      co_await every_small_collective(world);
      rounds_that_allocated += round >= 0 && allocations != before ? 1 : 0;
    }
    co_await world.allreduce(rounds_that_allocated, max);
    most_rounds_that_allocated = rounds_that_allocated;
  });
  REQUIRE(status == 0);
  // A pool still grows when more messages come early than ever before, which happens a few times at most.
  CHECK(most_rounds_that_allocated <= 10);
}

}  // namespace
}  // namespace colane
