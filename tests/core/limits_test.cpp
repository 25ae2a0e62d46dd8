// One operation more than `max_pending` fails at once, and the others go on.
#include <colane/rma/context.hpp>
#include <colane/sched/tasks.hpp>

#include "tests/sim/cluster.hpp"

#include <catch2/catch.hpp>

#include <algorithm>
#include <vector>

namespace colane {
namespace {

using namespace std::chrono_literals;

constexpr int most = 300;

void run_limited(const sim::cluster::program& program) {
  sim::cluster({.limits = {.max_pending = most}, .network = sim::conditions{}}).run(program);
}

template <class Outcome>
void check_over_limit(const Outcome& outcome, const char* what) {
  REQUIRE_FALSE(outcome.has_value());
  CHECK(outcome.error() == errc::limit_exceeded);
  CHECK_THAT(outcome.error().what(), Catch::Contains("300") && Catch::Contains(what) && Catch::Contains("max_pending"));
}

TEST_CASE("a receive past max_pending is limit_exceeded") {
  run_limited([](team world) -> task<> {
    for (int round = 0; round < 2; ++round) {
      std::vector<int> got(most);
      request all;
      if (world.rank() == 0) {
        for (int& each : got) all.merge(world.recv(1, each));
        const auto outcome = co_await as_result(world.recv_message(1));
        check_over_limit(outcome, "receives");
      }
      co_await world.barrier();
      for (int i = 0; i < most && world.rank() == 1; ++i) co_await world.send(0, 7);
      co_await all;
      if (world.rank() == 0) CHECK(std::ranges::count(got, 7) == most);
    }
  });
}

TEST_CASE("a send past max_pending is limit_exceeded, and there is room again when others have gone") {
  run_limited([](team world) -> task<> {
    std::vector<std::byte> data(8000);
    for (int round = 0; round < 2; ++round) {
      int started = 0;
      request all;
      // The first ones go out on credit, and are not pending.
      for (; world.rank() == 0 && started < 2 * most; ++started) {
        const auto outcome = co_await as_result(with_timeout(world.send(1, data), 1ms));
        if (!outcome.has_value()) break;
      }
      if (world.rank() == 0) {
        for (int i = 0; i < most; ++i, ++started) all.merge(world.send(1, data));
        const auto outcome = co_await as_result(world.send(1, data));
        check_over_limit(outcome, "sends");
      }
      co_await world.broadcast(started, 0);
      for (int i = 0; i < started && world.rank() == 1; ++i) co_await world.recv(0, data);
      co_await all;
      co_await world.barrier();
    }
  });
}

TEST_CASE("a collective past max_pending is limit_exceeded, and revokes its team") {
  run_limited([](team world) -> task<> {
    team copy = co_await world.dup();
    if (world.rank() == 0) {
      request all;
      for (int i = 0; i < most; ++i) all.merge(copy.barrier());
      const auto outcome = co_await as_result(copy.barrier());
      check_over_limit(outcome, "collectives");
      const auto others = co_await as_result(all);
      CHECK(others.error() == errc::revoked);
    } else {
      const auto outcome = co_await as_result(copy.recv_message(0));
      CHECK(outcome.error() == errc::revoked);
    }
    co_await world.barrier();
  });
}

TEST_CASE("a one-sided access past max_pending is limit_exceeded, and has no effect") {
  run_limited([](team world) -> task<> {
    const auto words = co_await make_window<int>(world, 2 * most);
    if (world.rank() == 0) {
      const context access;
      request all;
      all.merge(access.put(words, 1, 0, 1));
      access.fence();
      for (int i = 1; i < 2 * most; ++i) all.merge(access.put(words, 1, i, 1));
      const auto awaited = co_await as_result(access.fetch_add(words, 1, 2 * most - 1, 1));
      check_over_limit(awaited, "accesses");
      const auto merged = co_await as_result(all);
      check_over_limit(merged, "accesses");
      co_await access.fetch_add(words, 1, 0, 0);
    }
    co_await world.barrier();
    // The two runs count as one each, and the first put does not wait.
    if (world.rank() == 1) CHECK(std::ranges::count(words.local(), 1) == most - 1);
    co_await words.close();
  });
}

}  // namespace
}  // namespace colane
