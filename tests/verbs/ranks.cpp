// Two ranks that use verbs through the public API. The one argument names what they do; they throw if it goes wrong.

#include <colane/colane.hpp>
#include <colane/verbs/counters.hpp>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using colane::priority;
using colane::task;
using colane::team;
using clock = std::chrono::steady_clock;

constexpr int pings = 15;
constexpr std::uint64_t bulk_tag = 1;

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("expected that ") + what);
}

colane::verbs::counters counts() { return colane::verbs::counters_of(*colane::detail::scheduler::current()); }

task<> round_trip(team world) {
  std::uint64_t word = 0;
  if (world.rank() == 0) co_await world.send(1, word);
  co_await world.recv(1 - world.rank(), word);
  if (world.rank() == 1) co_await world.send(0, word);
}

task<double> median_round_trip_ms(team world) {
  std::vector<double> times;
  for (int i = 0; i < pings; ++i) {
    if (world.rank() == 0) co_await colane::sleep_for(20ms);
    const clock::time_point start = clock::now();
    co_await round_trip(world);
    times.push_back(std::chrono::duration<double, std::milli>(clock::now() - start).count());
  }
  std::ranges::sort(times);
  co_return times[pings / 2];
}

// From rank 0 to rank 1, until rank 0 sees `stop`.
task<> bulk(team world, const bool& stop) {
  colane::buffer<char> data(std::size_t{1} << 20);
  if (world.rank() == 0) {
    while (!stop) co_await world.send(1, data, {.tag = bulk_tag});
    co_await world.send(1, 'x', {.tag = bulk_tag});
    co_return;
  }
  for (colane::status last{.bytes = data.size()}; last.bytes == data.size();) {
    last = co_await world.recv(0, data, {.tag = bulk_tag});
  }
}

task<> compare_lanes(team world, bool& done) {
  const double normal = co_await median_round_trip_ms(world);
  const double high = co_await colane::with_priority(priority::high, median_round_trip_ms(world));
  done = true;
  if (world.rank() == 0) std::printf("beside bulk: normal lane %.1f ms, high lane %.1f ms\n", normal, high);
}

task<> lanes(team world) {
  const double idle = co_await median_round_trip_ms(world);
  if (world.rank() == 0) std::printf("idle: %.1f ms\n", idle);
  bool done = false;
  co_await colane::when_all(bulk(world, done), compare_lanes(world, done));
}

task<> count_small_sends(team world) {
  constexpr std::uint64_t rounds = 64;
  const auto before = counts();
  for (std::uint64_t i = 0; i < rounds; ++i) co_await round_trip(world);
  const auto after = counts();
  expect(after.work_requests - before.work_requests == rounds, "a small send is one work request");
  expect(after.inline_requests - before.inline_requests == rounds, "a small send is inline");
  expect(after.signalled_requests - before.signalled_requests <= rounds / 16, "one send in 16 is signalled");
}

task<> count_batch(team world) {
  std::vector<std::uint64_t> words(32);
  if (world.rank() == 1) {
    for (std::uint64_t& word : words) co_await world.recv(0, word);
    co_return;
  }
  std::vector<decltype(world.send(1, words[0]))> sends;
  for (std::uint64_t& word : words) sends.push_back(world.send(1, word));
  // A batch that outlasts its turn is sent off in parts, so that the high lane need not wait for it.
  co_await colane::yield();
  const auto before = counts();
  co_await colane::when_all(sends);
  expect(counts().doorbells - before.doorbells == 1, "sends that start together ring one doorbell");
}

task<> count_large_transfer(team world) {
  colane::buffer<char> data(std::size_t{4} << 20);
  for (const char round : {'1', '2'}) {
    const auto before = counts();
    if (world.rank() == 0) {
      std::ranges::fill(data, round);
      co_await world.send(1, data);
    } else {
      co_await world.recv(0, data);
      expect(std::string_view(data.data(), data.size()).find_first_not_of(round) == std::string_view::npos,
             "the buffer arrives");
    }
    if (round == '1') continue;
    const auto after = counts();
    expect(after.registrations == before.registrations, "a warm buffer is not registered again");
    // Frames would need a header for every 16 KiB, and be copied out of the receive queue.
    expect(after.staged_bytes - before.staged_bytes < 256, "only the handshake of a large transfer is staged");
    expect(after.borrowed_bytes - before.borrowed_bytes == (world.rank() == 0 ? data.size() : 0),
           "the adapter reads the whole buffer in place");
  }
}

task<> costs(team world) {
  co_await round_trip(world);
  expect(world.link_info(1 - world.rank()).transport == "verbs", "the link is verbs");
  co_await count_small_sends(world);
  co_await count_batch(world);
  co_await round_trip(world);
  co_await count_large_transfer(world);
  if (world.rank() == 0) std::puts("the counts hold");
}

task<> die_soon() {
  co_await colane::sleep_for(200ms);
  std::raise(SIGKILL);
}

// The sender's adapter would try for seconds, so only the job's own notice can be in time.
task<> killed(team world) {
  co_await round_trip(world);
  const bool never = false;
  if (world.rank() == 1) co_await colane::when_all(bulk(world, never), die_soon());
  const clock::time_point start = clock::now();
  const auto outcome = co_await colane::as_result(bulk(world, never));
  expect(!outcome.has_value() && outcome.error() == colane::errc::peer_failed, "the send ends with peer_failed");
  expect(outcome.error().peer() == 1, "the error names rank 1");
  expect(clock::now() - start < 6s, "the death is seen before the adapter gives up");
  std::puts("rank 0 has survived");
}

task<> which_transport(team world) {
  int total = world.rank() + 1;
  co_await world.allreduce(total, colane::sum);
  expect(total == 3, "the allreduce gives the sum");
  const colane::link_info link = world.link_info(1 - world.rank());
  if (world.rank() == 0) std::printf("transport %s: %s\n", link.transport.c_str(), link.why.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, task<> (*)(team)> programs{
      {"lanes", lanes}, {"costs", costs}, {"killed", killed}, {"transport", which_transport}};
  return argc == 2 && programs.contains(argv[1]) ? colane::run(programs.at(argv[1])) : 2;
}
