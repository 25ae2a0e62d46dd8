// What merged puts and gets allocate and keep.
#include <colane/colane.hpp>

#include "tests/sim/cluster.hpp"

#include <catch2/catch.hpp>
#include <malloc.h>

#include <cstdlib>
#include <new>
#include <numeric>
#include <vector>

namespace {

struct usage {
  long allocations = 0;
  long bytes = 0;
};
thread_local usage used;

}  // namespace

void* operator new(std::size_t size) {
  void* const memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) throw std::bad_alloc();
  ++used.allocations;
  used.bytes += static_cast<long>(::malloc_usable_size(memory));
  return memory;
}
void operator delete(void* memory) noexcept {
  used.bytes -= static_cast<long>(::malloc_usable_size(memory));
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

namespace colane {
namespace {

using word = std::uint64_t;

constexpr long pairs = 50'000;
/// The link's own queues, and the simulation's.
constexpr long slack = 512 << 10;

struct footprint {
  usage merging;
  long bytes_afterwards = 0;
  bool right = false;
};

/// Rank 0 interleaves puts and gets to two peers, without letting its loop run.
task<> merge_many(team world, footprint& seen) {
  const auto words = co_await make_window<word>(world, 2 * pairs);
  std::iota(words.local().begin(), words.local().end(), 0);
  co_await world.barrier();
  const context access;
  std::vector<word> got(world.rank() == 0 ? pairs : 0);
  bool right = true;
  if (world.rank() == 0) {
    request all;
    const usage before = used;
    for (word i = 0; i < pairs; ++i) {
      const int peer = 1 + static_cast<int>(i % 2);
      all.merge(access.put(words, peer, pairs + i, ~i));
      all.merge(access.get(words, peer, i, got[i]));
    }
    seen.merging = {used.allocations - before.allocations, used.bytes - before.bytes};
    co_await all;
    seen.bytes_afterwards = used.bytes - before.bytes;
    for (word i = 0; i < pairs; ++i) right = right && got[i] == i;
  }
  co_await world.barrier();
  if (world.rank() != 0) {
    for (word i = world.rank() - 1; i < pairs; i += 2) right = right && words.local()[pairs + i] == ~i;
  }
  co_await world.allreduce(right, logical_and);
  if (world.rank() == 0) seen.right = right;
  co_await words.close();
}

void check(const footprint& seen, long links_allocations) {
  CHECK(seen.right);
  CHECK(seen.merging.allocations < 2 * pairs / 512 + links_allocations);
  CHECK(seen.merging.bytes < 2 * pairs * 32 + slack);
  CHECK(seen.bytes_afterwards < slack);
}

TEST_CASE("100,000 merged puts and gets wait as 32 bytes each on a simulated network, and leave nothing") {
  const bool adapters = GENERATE(false, true);
  const sim::conditions network{
      .max_frame = 1024, .capacity = 2048, .borrows = adapters, .writes = adapters, .reads = adapters};
  footprint seen;
  sim::cluster({.ranks = 3, .network = network}).run([&](team world) { return merge_many(world, seen); });
  // The simulation allocates for each frame that it takes.
  check(seen, 2000);
}

TEST_CASE("100,000 merged puts and gets wait as 32 bytes each on TCP, and leave nothing") {
  footprint seen;
  REQUIRE(run({.ranks = 3, .transports = "tcp"}, [&](team world) { return merge_many(world, seen); }) == 0);
  check(seen, 100);
}

}  // namespace
}  // namespace colane
