#include "tests/coll/simulation.hpp"

#include <catch2/catch.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

namespace colane::testing {
namespace {

using namespace std::chrono_literals;
using ranks = std::vector<int>;

task<> check_usable(team members) {
  const int mine = members.world_rank(members.rank());
  ranks found(static_cast<std::size_t>(members.size()));
  co_await members.allgather(mine, found);
  CHECK(found == members.members().world_ranks());
}

/// What one call of `agree` or `shrink` gave.
struct verdict {
  bool flag = false;
  ranks members;
  core::group_key key = 0;

  bool operator==(const verdict&) const = default;
};
using history = std::vector<verdict>;

task<> sum_on_a_copy(team members, std::vector<int>& data) {
  const team copy = co_await members.dup();
  co_await copy.allreduce(data, sum);
}

/// Does three steps of work, and redoes on a smaller team each that failed anywhere. It begins with a shrink.
task<> work_resiliently(team members, history& seen) {
  bool all_well = false;
  for (int step = 0; step < 3; step += all_well ? 1 : 0) {
    if (!all_well) {
      members = co_await members.shrink();
      seen.push_back({.members = members.members().world_ranks(), .key = members.members().key()});
    }
    std::vector<int> data(step == 1 ? 3000 : 1, 1 << members.world_rank(members.rank()));
    const result<> summed = co_await as_result(sum_on_a_copy(members, data));
    if (!summed) members.revoke();
    all_well = co_await members.agree(summed.has_value());
    seen.push_back({.flag = all_well});
    if (!all_well) continue;
    int expected = 0;
    for (const int member : members.members().world_ranks()) expected += 1 << member;
    CHECK((summed.has_value() && data.back() == expected));
  }
}

TEST_CASE("agree gives the AND of the flags, on a revoked team too") {
  const int size = GENERATE(1, 2, 5);
  for (const auto seed : sim::seeds(8)) {
    sim::cluster({.ranks = size, .seed = seed}).run([&](team world) -> task<> {
      for (int doubter = 0; doubter <= size; ++doubter) {
        const bool agreed = co_await world.agree(world.rank() != doubter);
        CHECK(agreed == (doubter == size));
        if (world.rank() == 0) world.revoke();
      }
    });
  }
}

TEST_CASE("shrink drops the dead and the finished, keeps the order, and gives a team that can do everything") {
  for (const auto seed : sim::seeds(8)) {
    sim::cluster job({.ranks = 6, .seed = seed});
    job.run([&](team world) -> task<> {
      const team reversed = co_await world.split(0, -world.rank());
      co_await world.agree(true);
      if (world.rank() == 2) co_return;
      if (world.rank() == 0) {
        job.kill(0);
        co_await sleep_for(1h);
      }
      reversed.revoke();
      const team left = co_await reversed.shrink();
      CHECK(left.members().world_ranks() == ranks{5, 4, 3, 1});
      co_await check_usable(left);
      const team copy = co_await left.dup();
      co_await check_usable(copy);
      const team half = co_await left.split(left.rank() % 2, 0);
      co_await check_usable(half);
      if (world.rank() == 4) co_return;
      const team fewer = co_await left.shrink();
      CHECK(fewer.members().world_ranks() == ranks{5, 3, 1});
      co_await check_usable(fewer);
    });
  }
}

TEST_CASE("all survivors get the same answers, whoever is killed when") {
  int runs_that_recovered = 0;
  const std::vector<std::uint64_t> seeds = sim::seeds(120);
  for (const auto seed : seeds) {
    INFO("seed " << seed);
    sim::dice random(seed);
    const int size = 3 + static_cast<int>(random.below(4));
    std::map<int, history> seen;
    sim::cluster rehearsal({.ranks = size, .seed = seed});
    rehearsal.run([&](const team& world) { return work_resiliently(world, seen[world.rank()]); });

    sim::cluster job({.ranks = size, .seed = seed});
    const auto length = static_cast<std::uint64_t>(rehearsal.elapsed().count());
    sim::nanoseconds when(random.below(length));
    // Often rank 0 first, and the others soon after, while the survivors recover.
    for (std::uint64_t kill = 0, kills = 1 + random.below(size - 1); kill < kills; ++kill) {
      job.kill(kill == 0 && random.one_in(2) ? 0 : static_cast<int>(random.below(size)), when);
      when += sim::nanoseconds(random.below(length / random.pick({4, 100})));
    }
    std::map<int, history> at_the_end;
    job.run([&](team world) -> task<> {
      history own;
      co_await work_resiliently(world, own);
      if (!job.killed(world.rank())) at_the_end[world.rank()] = own;
    });

    REQUIRE_FALSE(at_the_end.empty());
    const history& first = at_the_end.begin()->second;
    for (const auto& [rank, own] : at_the_end) {
      CHECK(own == first);
      for (const verdict& each : own) {
        CHECK(std::is_sorted(each.members.begin(), each.members.end()));
        CHECK((each.members.empty() || std::count(each.members.begin(), each.members.end(), rank) == 1));
      }
    }
    runs_that_recovered += first.size() > 4 ? 1 : 0;
  }
  CHECK(runs_that_recovered >= static_cast<int>(seeds.size()) / 3);
}

TEST_CASE("when the only doubter dies inside agree, its flag counts for all or for none") {
  std::set<bool> outcomes;
  const std::vector<std::uint64_t> seeds = sim::seeds(200);
  for (const auto seed : seeds) {
    INFO("seed " << seed);
    sim::dice random(seed);
    const int doubter = static_cast<int>(random.below(4));
    std::set<bool> answers;
    const auto vote = [&](team world) -> task<> {
      const bool agreed = co_await world.agree(world.rank() != doubter);
      if (world.rank() != doubter) answers.insert(agreed);
    };
    sim::cluster rehearsal({.ranks = 4, .seed = seed});
    rehearsal.run(vote);
    answers.clear();
    sim::cluster job({.ranks = 4, .seed = seed});
    job.kill(doubter, sim::nanoseconds(random.below(static_cast<std::uint64_t>(rehearsal.elapsed().count()))));
    job.run(vote);
    REQUIRE(answers.size() == 1);
    outcomes.merge(answers);
  }
  CHECK((outcomes.size() == 2 || seeds.size() < 100));
}

TEST_CASE("a rank that has returned from shrink is not needed again") {
  for (const auto seed : sim::seeds(16)) {
    sim::cluster job({.ranks = 4, .seed = seed});
    job.kill(static_cast<int>(seed % 4), 20us * seed);
    job.run([&](team world) -> task<> {
      co_await world.shrink();
      if (job.killed(world.rank())) co_return;
      CHECK(job.elapsed() < 10s);
      if (world.rank() % 2 == 0) sim::compute(20s);
    });
  }
}

TEST_CASE("of two living ranks whose link is broken, one is left out and is told so") {
  for (const auto seed : sim::seeds(24)) {
    const int breaker = static_cast<int>(seed % 4);
    const int other = (breaker + 1 + static_cast<int>(seed / 4 % 3)) % 4;
    std::vector<ranks> teams;
    ranks left_out;
    sim::cluster({.ranks = 4, .seed = seed}).run([&](team world) -> task<> {
      if (world.rank() == breaker) {
        world.abort(other);
        co_await yield();
      }
      const result<team> left = co_await as_result(world.shrink());
      if (!left) {
        CHECK(left.error() == errc::peer_failed);
        left_out.push_back(world.rank());
        co_await sleep_for(10s);
        co_return;
      }
      teams.push_back(left->members().world_ranks());
      co_await check_usable(*left);
      const bool agreed = co_await world.agree(true);
      CHECK(agreed);
    });
    REQUIRE(left_out.size() == 1);
    CHECK((left_out[0] == breaker || left_out[0] == other));
    ranks rest{0, 1, 2, 3};
    std::erase(rest, left_out[0]);
    CHECK(teams == std::vector(3, rest));
  }
}

TEST_CASE("a stalled rank holds shrink up, beyond a timeout, until the others abort it") {
  sim::cluster job({.ranks = 3});
  job.freeze(1, 0s, 50s);
  job.run([&](team world) -> task<> {
    if (world.rank() == 1) co_return;
    const auto give_up = [&]() -> task<> {
      co_await sleep_for(2s);
      world.abort(1);
    };
    const auto both = co_await when_all(with_timeout(world.shrink(), 1s), give_up());
    CHECK(std::get<0>(both).members().world_ranks() == ranks{0, 2});
    CHECK((job.elapsed() >= 2s && job.elapsed() < 3s));
  });
}

TEST_CASE("agree against shrink is a mismatch on every rank") {
  simulate(3, [](team world) -> task<> {
    task<> call = world.rank() == 1 ? awaited(world.agree(true)) : awaited(world.shrink());
    const auto failure = co_await error_of(std::move(call));
    REQUIRE(failure == errc::mismatch);
    CHECK((mentions(*failure, "called agree") && mentions(*failure, "called shrink")));
  });
}

TEST_CASE("shrinks and dups that run at once get teams of their own") {
  for (const auto seed : sim::seeds(8)) {
    sim::cluster({.ranks = 3, .seed = seed}).run([](team world) -> task<> {
      const auto made = co_await when_all(world.shrink(), world.shrink(), world.shrink({.tag = 1}), world.dup());
      co_await when_all(check_usable(std::get<0>(made)), check_usable(std::get<1>(made)),
                        check_usable(std::get<2>(made)), check_usable(std::get<3>(made)));
    });
  }
}

}  // namespace
}  // namespace colane::testing
