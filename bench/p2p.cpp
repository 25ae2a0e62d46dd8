#include "bench/common/blocking_loops.hpp"
#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <vector>

namespace bench {
namespace {

task<void> bounce_wildcard(team world, int peer, ball& message, std::size_t round_trips) {
  const bool serves = world.rank() == 0;
  for (; round_trips > 0; --round_trips) {
    if (serves) co_await world.send(peer, message.data());
    co_await world.recv(colane::any_source, message.data(), {.tag = colane::any_tag});
    message.arrived();
    if (!serves) co_await world.send(peer, message.data());
  }
}

task<void> bounce_owned(team world, int peer, ball& message, colane::message& held, std::size_t round_trips) {
  const bool serves = world.rank() == 0;
  for (; round_trips > 0; --round_trips) {
    if (serves) co_await world.send(peer, message.data());
    held = co_await world.recv_message(peer);
    message.moved_to(held);
    message.arrived();
    if (!serves) co_await world.send(peer, message.data());
  }
}

task<void> send_windows(team world, int peer, traffic& window, std::size_t windows) {
  std::vector<decltype(world.send(peer, bytes()))> sends;
  sends.reserve(window.flows.size());
  char acknowledgement = 0;
  for (; windows > 0; --windows) {
    sends.clear();
    for (flow& each : window.flows) sends.push_back(world.send(peer, each.next()));
    co_await colane::when_all(sends);
    co_await world.recv(peer, acknowledgement);
  }
}

task<void> receive_windows(team world, int peer, traffic& window, std::size_t windows) {
  std::vector<decltype(world.recv(peer, bytes()))> receives;
  receives.reserve(window.flows.size());
  const char acknowledgement = 0;
  for (; windows > 0; --windows) {
    receives.clear();
    for (const flow& each : window.flows) receives.push_back(world.recv(peer, each.room()));
    co_await colane::when_all(receives);
    for (flow& each : window.flows) each.arrived();
    co_await world.send(peer, acknowledgement);
  }
}

task<figures> one_way(team world, int peer, const trial& measured) {
  ball message(measured, world.rank() == 0);
  colane::message held;
  const repeater repeat = [&](std::size_t round_trips) {
    if (measured.name == "recv_message") return bounce_owned(world, peer, message, held, round_trips);
    return (measured.name == "wildcard" ? bounce_wildcard : bounce)(world, peer, message, round_trips);
  };
  figures result = co_await time_batches(world, measured, 2, repeat);
  message.check();
  co_return result;
}

task<figures> stream(team world, int peer, const trial& measured) {
  const bool sends = world.rank() == 0;
  traffic window = traffic::for_stream(measured, sends);
  const repeater repeat = [&](std::size_t windows) {
    return (sends ? send_windows : receive_windows)(world, peer, window, windows);
  };
  figures result = co_await time_batches(world, measured, window.flows.size(), repeat);
  window.check();
  co_return result;
}

task<figures> measure(team world, const trial& measured) {
  static const repeater stand_by = [](std::size_t /*iterations*/) -> task<void> { co_return; };
  const int peer = partner_of(world.rank(), world.size());
  if (peer < 0) return time_batches(world, measured, 1, stand_by);
  return (measured.name == "stream" ? stream : one_way)(world, peer, measured);
}

figures measure_blocking(colane::runtime& self, const company& ranks, const trial& measured) {
  if (measured.name != "one_way") return {};
  const team world = self.world();
  const int peer = partner_of(ranks.rank, ranks.size);
  const auto send = [&](bytes data) { self.block_on(world.send(peer, data)); };
  return time_bounces(ranks, measured, send, [&](ball& message) { self.block_on(world.recv(peer, message.data())); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run(bench::p2p_suite(), bench::measure, argc, argv, bench::measure_blocking);
}
