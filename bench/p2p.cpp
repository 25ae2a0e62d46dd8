#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <vector>

namespace bench {
namespace {

task<void> bounce(team world, int peer, ball& message, std::size_t round_trips) {
  const bool serves = world.rank() == 0;
  for (; round_trips > 0; --round_trips) {
    if (serves) co_await world.send(peer, message.data());
    co_await world.recv(peer, message.data());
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
  const repeater repeat = [&](std::size_t round_trips) { return bounce(world, peer, message, round_trips); };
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
  return (measured.name == "one_way" ? one_way : stream)(world, peer, measured);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::p2p_suite(), bench::measure, argc, argv); }
