#include <colane/observe/prometheus.hpp>
#include <colane/sched/tasks.hpp>

#include "tests/sim/cluster.hpp"

#include <catch2/catch.hpp>

#include <array>
#include <vector>

namespace colane {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

constexpr std::size_t bulk = 300'000;

task<> send_mixture(team world) {
  std::vector<std::byte> data(bulk);
  const std::span<std::byte> word = std::span(data).first(8);
  if (world.rank() == 0) {
    std::vector<core::send_operation> together;
    together.reserve(100);
    co_await world.send(2, word);
    for (int i = 0; i < 100; ++i) together.push_back(world.send(2, word));
    co_await when_all(together);
    co_await world.send(2, data);
    co_await world.send(2, word.first(3), {.tag = UINT64_MAX / 2, .priority = priority::high});
    co_await world.send(no_peer, word);
  } else if (world.rank() == 2) {
    for (int i = 0; i < 102; ++i) co_await world.recv(0, data);
    co_await world.recv(0, data, {.tag = UINT64_MAX / 2});
  }
  const counters seen = world.counters();
  CHECK(seen.rank == world.rank());
  CHECK(seen.peers.size() == (world.rank() == 0 || world.rank() == 2 ? 1U : 0U));
  CHECK(seen.with(1).normal == lane_counters{});
  if (world.rank() == 0) {
    CHECK(seen.with(2).normal == lane_counters{.messages_sent = 102, .bytes_sent = 808 + bulk});
    CHECK(seen.with(2).high == lane_counters{.messages_sent = 1, .bytes_sent = 3});
  } else if (world.rank() == 2) {
    CHECK(seen.total().normal == lane_counters{.messages_received = 102, .bytes_received = 808 + bulk});
    CHECK(seen.total().high == lane_counters{.messages_received = 1, .bytes_received = 3});
  }
}

TEST_CASE("each message is counted once, on its lane, and only peers in use are listed") {
  for (const std::uint64_t seed : sim::seeds(20)) sim::cluster({.ranks = 4, .seed = seed}).run(send_mixture);
}

// 4096 bytes of credit pay for 15 messages of 8 bytes.
task<> flood(team world) {
  std::uint64_t word = 0;
  if (world.rank() == 1) {
    co_await sleep_for(1s);
    CHECK(world.counters().with(0).normal ==
          lane_counters{.messages_received = 15, .bytes_received = 120, .unmatched_messages = 15});
    co_await sleep_for(1s);
    for (int i = 0; i < 20; ++i) co_await world.recv(0, word);
    CHECK(world.counters().with(0).normal == lane_counters{.messages_received = 20, .bytes_received = 160});
    co_return;
  }
  const auto look = [](team ours) -> task<> {
    co_await sleep_for(1s);
    CHECK(ours.counters().with(1).normal ==
          lane_counters{.messages_sent = 15, .bytes_sent = 120, .credit_stalls = 5, .queued_sends = 5});
  };
  std::vector<core::send_operation> sends;
  sends.reserve(20);
  for (int i = 0; i < 20; ++i) sends.push_back(world.send(1, word));
  auto both = when_all(when_all(sends), look(world));
  co_await both;
  CHECK(world.counters().with(1).normal == lane_counters{.messages_sent = 20, .bytes_sent = 160, .credit_stalls = 5});
}

TEST_CASE("a flood shows as credit stalls, queued sends and unmatched messages") {
  for (const std::uint64_t seed : sim::seeds(20)) sim::cluster({.seed = seed, .limits = {.credit = 4096}}).run(flood);
}

TEST_CASE("a send that is cancelled is not counted") {
  sim::cluster({}).run([](team world) -> task<> {
    const std::vector<std::byte> data(bulk);
    if (world.rank() == 0) co_await as_result(with_timeout(world.send(1, data), 1s));
    co_await sleep_for(2s);
    CHECK(world.counters().total().normal == lane_counters{});
    co_await sleep_for(2s);
  });
}

TEST_CASE("in collectives, what one rank has sent the other has received") {
  std::vector<counters> seen(5);
  sim::cluster({.ranks = 5}).run([&](team world) -> task<> {
    std::vector<int> data(bulk, 1);
    const team copy = co_await world.dup();
    co_await copy.allreduce(data, sum);
    co_await world.barrier({.priority = priority::high});
    co_await sleep_for(1s);
    seen[world.rank()] = world.counters();
  });
  for (const counters& from : seen) {
    CHECK(from.total().normal.bytes_received >= bulk * sizeof(int));
    CHECK(from.total().high.messages_sent > 0);
    for (const counters& to : seen) {
      for (const priority lane : lanes) {
        CHECK(from.with(to.rank)[lane].messages_sent == to.with(from.rank)[lane].messages_received);
        CHECK(from.with(to.rank)[lane].bytes_sent == to.with(from.rank)[lane].bytes_received);
      }
    }
  }
}

task<> work_in_turns(int turns) {
  for (; turns > 0; --turns) {
    sim::compute(1ms);
    co_await yield();
  }
}

task<> tick(int times) {
  for (; times > 0; --times) co_await sleep_for(3ms);
}

TEST_CASE("ten tasks that take turns wait for the nine others, and a high task for none") {
  sim::cluster({.ranks = 1}).run([](team world) -> task<> {
    CHECK(world.counters().dispatch.high.p99 < 10us);
    std::vector<task<>> workers;
    workers.reserve(10);
    for (int i = 0; i < 10; ++i) workers.push_back(work_in_turns(2000));
    const auto look = [](team ours) -> task<> {
      co_await tick(1000);
      CHECK(ours.counters().dispatch.normal.ready == 10);
    };
    auto all = when_all(when_all(workers), with_priority(priority::high, look(world)));
    co_await all;
    const auto [normal, high] = world.counters().dispatch;
    CHECK(normal.p50 >= 9ms);
    CHECK(normal.p99 <= 9100us);
    CHECK(normal.max >= normal.p99);
    CHECK(normal.samples > 200);
    CHECK(normal.samples < 4000);
    CHECK(static_cast<double>(normal.steps) == Approx(20'000).epsilon(0.2));
    CHECK(normal.total.count() / static_cast<double>(normal.steps) == Approx(0.009).epsilon(0.05));
    CHECK(high.samples > 50);
    CHECK(high.p99 < 10us);
  });
}

TEST_CASE("labels that would spoil a page are refused") {
  const std::string name = GENERATE("", "9lives", "a-b", "a\"b", "__name__", "rank", "peer", "lane", "quantile", "job");
  const counters snapshot{.labels = {{"job", "x"}, {name, "x"}}};
  CHECK_THROWS_WITH(prometheus_text(snapshot), Contains("label name"));
}

TEST_CASE("two snapshots of one rank need a label that tells them apart") {
  std::array<counters, 2> snapshots;
  CHECK_THROWS_WITH(prometheus_text(snapshots), Contains("add a label"));
  snapshots[1].labels = {{"copy", "second"}};
  CHECK_THAT(prometheus_text(snapshots), Contains(R"(colane_ready_steps{rank="0",copy="second",lane="high"} 0)"));
}

}  // namespace
}  // namespace colane
