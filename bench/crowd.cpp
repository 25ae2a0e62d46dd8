// The ranks are threads. The first and the last are active, and have a core each; all others are quiet.

#include "bench/common/command_line.hpp"
#include "bench/common/data.hpp"
#include "bench/common/placement.hpp"
#include "bench/common/report.hpp"
#include "bench/driver.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <future>
#include <stdexcept>
#include <vector>

namespace bench {
namespace {

using namespace std::chrono_literals;

/// What the threads share.
struct scene {
  const suite definition = crowd_suite();
  request asked;
  std::promise<void> admission;
  std::shared_future<void> admitted = admission.get_future();
  std::shared_ptr<crossing_probe::counter> turn = std::make_shared<crossing_probe::counter>(0);
};

double resident_kib() {
  std::size_t all = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return static_cast<double>(resident * sysconf(_SC_PAGESIZE)) / kib;
}

/// The world's collectives would wake the quiet ranks, so the two agree on their batches by messages.
task<void> time_pair(team world, const scene& shared, std::string_view name, crossing_probe& probe,
                     std::vector<row>& rows) {
  const int peer = partner_of(world.rank(), world.size());
  for (const trial& measured : shared.asked.trials) {
    if (measured.name != name) continue;
    ball message(measured, world.rank() == 0);
    batches timing(measured);
    co_await bounce(world, peer, message, 1);
    const double before = probe.measure();
    while (!timing.done()) {
      const clock::time_point start = clock::now();
      co_await bounce(world, peer, message, timing.iterations());
      const double mine = seconds_since(start);
      double theirs = 0;
      co_await world.sendrecv(peer, mine, theirs);
      timing.record(world.rank() == 0 ? mine : theirs);
    }
    rows.push_back({measured, timing.summary(2), {before, probe.measure()}});
    message.check();
  }
}

task<void> hear_from(team world, int peer) {
  char word = 0;
  co_await world.recv(peer, word);
}

task<void> keep_quiet(team world, const scene& shared) {
  shared.admitted.wait();
  for (int exchange = 0; exchange < 2; ++exchange) {
    co_await hear_from(world, 0);
    co_await world.send(0, char{});
  }
}

task<void> time_and_dismiss(team world, const scene& shared, crossing_probe& probe, std::vector<row>& rows) {
  // Until the last of the quiet ranks has stopped polling.
  co_await colane::sleep_for(50ms);
  co_await time_pair(world, shared, "among_quiet", probe, rows);
  for (int peer = 1; peer < world.size() - 1; ++peer) co_await world.send(peer, char{});
}

task<void> lead(team world, scene& shared, crossing_probe& probe) {
  // If this rank fails, the broken promise lets the others go.
  std::promise<void> admission = std::move(shared.admission);
  const int quiet = world.size() - 2;
  report results{.library = "colane", .ranks = world.size()};
  co_await colane::sleep_for(50ms);
  co_await time_pair(world, shared, "alone", probe, results.rows);

  const double resident_before = resident_kib();
  admission.set_value();
  std::vector<task<void>> waiting;
  for (int peer = 1; peer <= quiet; ++peer) {
    co_await world.send(peer, char{});
    co_await hear_from(world, peer);
    waiting.push_back(hear_from(world, peer));
  }
  const double growth = resident_kib() - resident_before;
  co_await colane::when_all(colane::when_all(waiting), time_and_dismiss(world, shared, probe, results.rows));

  for (row& each : results.rows) {
    if (each.measured.name == "among_quiet" && growth > 0) each.results.push_back({"kib_per_peer", growth / quiet});
  }
  results.transport = world.link_info(world.size() - 1).transport;
  print(shared.definition, results, shared.asked.json);
}

task<void> play(team world, scene& shared) {
  if (world.size() < 3 || std::getenv("COLANE_SIZE") != nullptr) {
    throw std::invalid_argument("crowd needs at least three ranks, as threads: set COLANE_RANKS, and use no launcher");
  }
  if (partner_of(world.rank(), world.size()) < 0) {
    co_await keep_quiet(world, shared);
    co_return;
  }
  const int side = world.rank() == 0 ? 0 : 1;
  pin_to_nth_core(side);
  crossing_probe probe(shared.turn, side);
  if (side == 0) {
    co_await lead(world, shared, probe);
    co_return;
  }
  std::vector<row> unused;
  co_await time_pair(world, shared, "alone", probe, unused);
  co_await time_pair(world, shared, "among_quiet", probe, unused);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::scene shared;
  shared.asked = bench::read_command_line(shared.definition, {bench::ordinary_memory}, argc, argv);
  return colane::run([&](colane::team world) { return bench::play(std::move(world), shared); });
}
