// The programs whose traces and counters formats_test.py reads.
#include <colane/colane.hpp>

#include <unistd.h>

#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using colane::task;
using colane::team;

constexpr std::string_view odd_name = "a\"b\\c\nd}\n]\t\x01\x7f\0 \xc3\xa9 \xff\xc3 {} \\n\\"sv;
constexpr colane::operation_options urgently{.priority = colane::priority::high};

task<> step(team world, std::uint64_t tag) {
  const colane::trace_span span("step " + std::to_string(tag));
  std::vector<float> gradients(100'000, 1);
  co_await world.allreduce(gradients, colane::sum, {.tag = tag});
}

task<> mixture(team world) {
  const colane::trace_span odd(odd_name);
  const colane::trace_span cut(std::string(100'000, '\x02'));
  int word = 0;
  auto overlapping = colane::when_all(step(world, 1), step(world, 2), world.barrier(urgently));
  co_await overlapping;
  co_await world.allreduce(word, colane::sum);
  if (world.rank() == 0) {
    auto burst = colane::when_all(world.send(1, word), world.send(1, word), world.send(1, word));
    co_await burst;
    co_await world.send(1, word, {.tag = UINT64_MAX - 1, .priority = colane::priority::high});
    co_await colane::as_result(colane::with_timeout(world.recv(1, word), 1ms));
  } else if (world.rank() == 1) {
    for (int i = 0; i < 4; ++i) co_await world.recv(colane::any_source, word, {.tag = colane::any_tag});
  }
  co_await world.barrier();
}

task<> crowd(team world) {
  const int sent = 1;
  std::vector<int> words(300);
  std::vector<colane::core::receive_operation> receives;
  std::vector<colane::core::send_operation> sends;
  for (int& word : words) {
    receives.push_back(world.recv(0, word));
    sends.push_back(world.send(0, sent));
  }
  auto all = colane::when_all(colane::when_all(receives), colane::when_all(sends));
  co_await all;
}

task<> killed(team world) {
  co_await world.barrier();
  if (world.rank() == 1) {
    const colane::trace_span doomed("doomed " + std::to_string(::getpid()));
    co_await colane::sleep_for(100s);
  }
  int word = 0;
  co_await colane::as_result(world.recv(1, word));
}

task<> torrent(team /*world*/) {
  const colane::trace_span whole("whole");
  std::cout << "ready" << std::endl;  // NOLINT(*-avoid-endl)
  std::cin.get();
  for (int i = 0; i < 200'000; ++i) const colane::trace_span span("drop");
  std::cout << "done" << std::endl;  // NOLINT(*-avoid-endl)
  co_return;
}

task<> talk(colane::connection line, bool first) {
  int word = 0;
  if (first) co_await line.send(word, urgently);
  co_await line.recv(word);
  if (!first) co_await line.send(word);
}

task<> serve(team /*world*/) {
  auto door = co_await colane::listen("127.0.0.1:0");
  auto linking = colane::when_all(door.accept(), colane::connect(door.address()));
  const auto ends = co_await linking;
  auto both = colane::when_all(talk(std::get<0>(ends), false), talk(std::get<1>(ends), true));
  co_await both;
  const std::vector snapshots{std::get<0>(ends).counters(), std::get<1>(ends).counters()};
  std::cout << colane::prometheus_text(snapshots);
}

int print_counters() {
  std::vector<colane::counters> snapshots(2);
  const int status = colane::run({.ranks = 2}, [&](team world) -> task<> {
    std::uint64_t word = 0;
    for (int i = 0; i < 3; ++i) co_await world.sendrecv(1 - world.rank(), std::uint64_t{7}, word, urgently);
    snapshots[world.rank()] = world.counters();
    snapshots[world.rank()].labels = {{"model", std::string(odd_name)}};
  });
  std::cout << colane::prometheus_text(snapshots);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, task<> (*)(team)> programs{
      {"mixture", mixture}, {"crowd", crowd}, {"killed", killed}, {"torrent", torrent}, {"serve", serve}};
  if (argc != 2) return 2;
  return argv[1] == "counters"sv ? print_counters() : colane::run(programs.at(argv[1]));
}
