// Ranks 0 and 1 pass a counter back and forth, and rank 0 prints the time one way.
#include <colane/colane.hpp>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>

namespace {

constexpr int round_trips = 10'000;

colane::task<void> ping(colane::team world, int peer) {
  std::uint64_t counter = 0;
  co_await world.sendrecv(peer, std::uint64_t{0}, counter);  // makes the link

  const auto start = std::chrono::steady_clock::now();
  for (int trip = 0; trip < round_trips; ++trip) {
    co_await world.send(peer, counter);
    co_await world.recv(peer, counter);
  }
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

  if (counter != round_trips) throw std::runtime_error("a message was lost");
  std::printf("%d round trips over %s: %.2f us one way\n", round_trips, world.link_info(peer).transport.c_str(),
              elapsed.count() / round_trips / 2);
}

colane::task<void> pong(colane::team world, int peer) {
  std::uint64_t counter = 0;
  co_await world.sendrecv(peer, std::uint64_t{0}, counter);

  for (int trip = 0; trip < round_trips; ++trip) {
    co_await world.recv(peer, counter);
    co_await world.send(peer, counter + 1);  // the send owns an rvalue
  }
}

colane::task<void> play(colane::team world) {
  if (world.size() < 2) throw std::runtime_error("ping-pong needs two ranks: set COLANE_RANKS=2");
  if (world.rank() == 0) co_await ping(world, 1);
  if (world.rank() == 1) co_await pong(world, 0);
}

}  // namespace

int main() { return colane::run(play); }
