// Pings have tag 0, and each flow of bulk messages has a tag of its own. A ping never waits for an earlier answer.

#include "bench/lanes_trial.hpp"

#include "bench/common/data.hpp"

#include <cstdint>
#include <utility>
#include <vector>

namespace bench {
namespace {

task<void> ping(team world, int peer, const ping_log& log) {
  for (std::uint64_t number = 0; number < log.count(); ++number) {
    co_await colane::sleep_until(log.due(number));
    co_await world.send(peer, number);
  }
}

task<void> collect(team world, int peer, ping_log& log) {
  std::uint64_t answer = 0;
  while (!log.done()) {
    co_await world.recv(peer, answer);
    log.record(answer);
  }
}

task<void> echo(team world, int peer, std::uint64_t pings) {
  std::uint64_t number = 0;
  for (; pings > 0; --pings) {
    co_await world.recv(peer, number);
    co_await world.send(peer, number);
  }
}

task<void> send_bulk(team world, int peer, flow& messages, std::size_t tag, const ping_log& log, std::size_t& sent) {
  while (!log.done() || !messages.wrapped()) {
    const bytes message = messages.next();
    co_await world.send(peer, message, {.tag = tag});
    sent += message.size();
  }
  co_await world.send(peer, bytes(), {.tag = tag});
}

task<void> receive_bulk(team world, int peer, flow& messages, std::size_t tag) {
  while (true) {
    const colane::status received = co_await world.recv(peer, messages.room(), {.tag = tag});
    if (received.bytes == 0) break;
    messages.arrived();
  }
}

// It has a tag of its own, because a high ping may overtake it.
task<void> meet(team world, int peer) {
  const char out = 0;
  char in = 0;
  co_await world.sendrecv(peer, out, in, {.tag = UINT8_MAX});
}

task<figures> ping_beside_bulk(team world, int peer, colane::priority lane, traffic& bulk, std::uint64_t pings) {
  ping_log log(pings);
  std::size_t sent = 0;
  std::vector<task<void>> flows;
  for (flow& each : bulk.flows) flows.push_back(send_bulk(world, peer, each, flows.size() + 1, log, sent));
  co_await meet(world, peer);
  log.start();
  co_await colane::when_all(colane::with_priority(lane, collect(world, peer, log)),
                            colane::with_priority(lane, ping(world, peer, log)), colane::when_all(flows));
  co_await meet(world, peer);
  co_return log.summary(sent);
}

task<figures> echo_beside_bulk(team world, int peer, colane::priority lane, traffic& bulk, std::uint64_t pings) {
  std::vector<task<void>> flows;
  for (flow& each : bulk.flows) flows.push_back(receive_bulk(world, peer, each, flows.size() + 1));
  co_await meet(world, peer);
  co_await colane::when_all(colane::with_priority(lane, echo(world, peer, pings)), colane::when_all(flows));
  co_await meet(world, peer);
  co_return figures();
}

}  // namespace

task<figures> measure_lanes(team world, const trial& measured) {
  const int peer = partner_of(world.rank(), world.size());
  if (peer < 0) co_return figures();
  const auto lane = measured.name == "same_lane" ? colane::priority::normal : colane::priority::high;
  const auto session = world.rank() == 0 ? ping_beside_bulk : echo_beside_bulk;
  traffic bulk = traffic::for_lanes(measured, world.rank() == 0);
  co_await session(world, peer, lane, bulk, ping_log::warm_up);
  figures result = co_await session(world, peer, lane, bulk, ping_log::count_in(measured.time_box));
  bulk.check();
  co_return result;
}

}  // namespace bench
