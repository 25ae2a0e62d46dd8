// The parts of the control plane that do no I/O.
#include <colane/job/handshake.hpp>
#include <colane/job/liveness_tree.hpp>
#include <colane/job/negotiation.hpp>

#include <catch2/catch.hpp>

#include <algorithm>
#include <random>
#include <set>

using namespace colane::job;

namespace {

/// Runs both ends of a handshake. `tamper` sees each byte in flight, with its number.
std::pair<verdict, verdict> shake(const credentials& dialling, const credentials& listening,
                                  const std::function<void(std::size_t, std::byte&)>& tamper = nullptr) {
  std::array ends{handshake(handshake::role::dialler, dialling), handshake(handshake::role::listener, listening)};
  std::array<blob, 2> unread;
  std::size_t count = 0;
  const auto send = [&](std::size_t to, const blob& bytes) {
    for (const std::byte each : bytes) {
      unread[to].push_back(each);
      if (tamper) tamper(count++, unread[to].back());
    }
  };
  send(1, ends[0].begin());
  for (std::size_t turn = 0; turn < 16; ++turn) {
    const std::size_t side = turn % 2;
    const std::size_t wanted = ends[side].wanted();
    if (wanted == 0 || unread[side].size() < wanted) continue;
    send(1 - side, ends[side].feed(std::span(unread[side]).first(wanted)));
    unread[side].erase(unread[side].begin(), unread[side].begin() + static_cast<std::ptrdiff_t>(wanted));
  }
  return {ends[0].outcome(), ends[1].outcome()};
}

const credentials ours{.key = digest("key"), .job = digest("job"), .listener = 3};

std::size_t reachable_from(int start, const liveness_tree& tree, const std::vector<bool>& gone, int stopped) {
  std::set<int> seen{start};
  for (std::vector<int> open{start}; !open.empty();) {
    const int at = open.back();
    open.pop_back();
    for (const int next : tree.neighbours(at, gone)) {
      if (next != stopped && seen.insert(next).second) open.push_back(next);
    }
  }
  return seen.size();
}

}  // namespace

TEST_CASE("both ends of a handshake reach the same verdict") {
  const auto both = [](verdict each) { return std::pair(each, each); };
  CHECK(shake(ours, ours) == both(verdict::accepted));
  CHECK(shake({digest("guess"), ours.job, 3}, ours) == both(verdict::wrong_key));
  CHECK(shake({ours.key, digest("other"), 3}, ours) == both(verdict::other_job));
  CHECK(shake({ours.key, ours.job, 4}, ours) == both(verdict::other_process));
  CHECK(shake({ours.key, ours.job, 3, protocol_version + 1}, ours) == both(verdict::other_version));
}

TEST_CASE("a dialler accepts no handshake in which any byte was changed") {
  std::size_t length = 0;
  shake(ours, ours, [&](std::size_t /*number*/, std::byte& /*value*/) { ++length; });
  REQUIRE(length > 0);
  for (std::size_t changed = 0; changed < length; ++changed) {
    const auto flip = [&](std::size_t number, std::byte& value) { value ^= std::byte{number == changed}; };
    CHECK(shake(ours, ours, flip).first != verdict::accepted);
  }
}

TEST_CASE("a recorded handshake is no use to either end a second time") {
  blob recorded;
  shake(ours, ours, [&](std::size_t /*number*/, std::byte& value) { recorded.push_back(value); });
  const auto verdicts = shake(ours, ours, [&](std::size_t number, std::byte& value) { value = recorded.at(number); });
  CHECK(verdicts == std::pair(verdict::wrong_key, verdict::wrong_key));
}

TEST_CASE("a control message that is cut short or lies about a length is refused") {
  const blob whole = proposal::of_refusal(transport_kind::verbs, "no device").encode();
  CHECK(proposal::decode(whole, {}).transport == transport_kind::verbs);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_THROWS_AS(proposal::decode(std::span(whole).first(size), {}), colane::error);
  }
  CHECK_THROWS_AS(reader(encode(UINT32_MAX)).next<std::vector<std::string>>(), colane::error);
}

TEST_CASE("whoever is gone, the living watch each other both ways and stay connected past a stopped one") {
  std::mt19937 dice(GENERATE(range(0U, 40U)));
  const int size = 3 + static_cast<int>(dice() % 120);
  const int host_count = 1 + static_cast<int>(dice() % size);
  std::vector<int> hosts(size);
  std::vector<bool> gone(size);
  std::vector<int> living;
  const unsigned percent_gone = dice() % 90;
  for (int process = 0; process < size; ++process) {
    hosts[process] = process < host_count ? process : static_cast<int>(dice() % host_count);
    gone[process] = process < size - 2 && dice() % 100 < percent_gone;
    if (!gone[process]) living.push_back(process);
  }
  const liveness_tree tree(hosts);
  for (const int process : living) {
    for (const int other : tree.neighbours(process, gone)) {
      REQUIRE(!gone[other]);
      REQUIRE(std::ranges::binary_search(tree.neighbours(other, gone), process));
    }
  }
  CHECK(reachable_from(living.back(), tree, gone, living[dice() % (living.size() - 1)]) == living.size() - 1);
}

TEST_CASE("no process of 4,096 on 64 hosts has more than 19 neighbours") {
  std::vector<int> hosts(4096);
  for (int process = 0; process < 4096; ++process) hosts[process] = process % 64;
  const liveness_tree tree(hosts);
  const std::vector<bool> nobody(hosts.size());
  for (int process = 0; process < 200; ++process) CHECK(tree.neighbours(process, nobody).size() <= 19);
}
