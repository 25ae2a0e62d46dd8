// Loads a kv_server with small lookups on the high lane and large puts on the normal lane of one connection, and prints
// each lane's percentiles. It can hold more connections open meanwhile.   kv_client [ADDRESS [SECONDS [CONNECTIONS]]]
#include <colane/colane.hpp>

#include "protocol.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using colane::priority;
using colane::task;
using clock = std::chrono::steady_clock;
using bytes = std::span<const std::byte>;

constexpr std::uint64_t small_keys = 100;
constexpr std::uint64_t large_keys = 8;
constexpr std::size_t large_size = std::size_t{4} << 20;

task<colane::message> ask(colane::connection server, priority lane, std::uint64_t key, bytes value = {}) {
  co_await server.send(value, {.tag = key, .lane = lane});
  colane::message reply = co_await server.recv_message({.tag = key, .lane = lane});
  co_return reply;
}

task<void> expect(colane::connection server, priority lane, std::uint64_t key, bytes value) {
  const colane::message reply = co_await ask(server, lane, key);
  if (!std::ranges::equal(reply, value)) throw std::runtime_error("key " + std::to_string(key) + " has a wrong value");
}

// A small key's value is the key itself.
task<void> look_up(colane::connection server, priority lane, std::uint64_t round) {
  const std::uint64_t key = round % small_keys;
  co_await expect(server, lane, key, std::as_bytes(std::span(&key, 1)));
}

template <class Request>
task<void> measure(const char* name, clock::time_point end, Request request) {
  std::vector<double> times;
  do {
    const clock::time_point start = clock::now();
    co_await request(times.size());
    times.push_back(std::chrono::duration<double, std::micro>(clock::now() - start).count());
  } while (clock::now() < end);
  std::ranges::sort(times);
  const auto at = [&](std::size_t permille) { return times[(times.size() - 1) * permille / 1000]; };
  std::printf("%s %8zu requests   p50 %7.0f us   p99 %7.0f us   p99.9 %7.0f us\n", name, times.size(), at(500), at(990),
              at(999));
}

task<void> generate_load(const char* address, const char* seconds, const char* connections) {
  const std::chrono::duration<double> duration(std::stod(seconds));
  const colane::connection server = co_await colane::connect(address);
  for (std::uint64_t key = 0; key < small_keys; ++key) {
    co_await ask(server, priority::high, key, std::as_bytes(std::span(&key, 1)));
  }

  std::vector<colane::connection> others(static_cast<std::size_t>(std::max(1, std::stoi(connections)) - 1));
  std::size_t made = 0;
  const auto connect_some = [&]() -> task<void> {
    while (made < others.size()) {
      colane::connection& next = others[made++];
      next = co_await colane::connect(address);
      for (const priority lane : colane::lanes) co_await look_up(next, lane, made);
    }
  };
  co_await colane::with_task_group([&](colane::task_group& group) {
    for (int at_once = 0; at_once < 64; ++at_once) group.spawn(connect_some);
  });
  std::printf("connections: %zu over %s\n", others.size() + 1, server.link_info().transport.c_str());
  (void)std::fflush(stdout);

  const std::vector<std::byte> large(large_size, std::byte{42});
  const auto get = [&](std::uint64_t round) { return look_up(server, priority::high, round); };
  const auto put = [&](std::uint64_t round) {
    return ask(server, priority::normal, small_keys + round % large_keys, large);
  };
  const auto end = clock::now() + std::chrono::duration_cast<clock::duration>(duration);
  co_await colane::when_all(colane::with_priority(priority::high, measure("high lane,   8 B gets:  ", end, get)),
                            measure("normal lane, 4 MiB puts:", end, put));
  co_await expect(server, priority::normal, small_keys, large);
}

}  // namespace

int main(int argc, char** argv) {
  kv::allow_many_connections();
  return colane::run({.ranks = 1, .pin = false}, [&](const colane::team&) {
    return generate_load(argc > 1 ? argv[1] : kv::default_address, argc > 2 ? argv[2] : "3", argc > 3 ? argv[3] : "1");
  });
}
