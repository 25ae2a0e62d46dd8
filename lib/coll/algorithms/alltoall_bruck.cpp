#include <colane/coll/execution.hpp>

namespace colane::coll {
namespace {

/// The blocks whose distance has one digit in one position: runs of `weight`, from `hop` on, every `period`.
struct digit_runs {
  int hop;
  int weight;
  std::int64_t period;

  [[nodiscard]] int count(int size) const {
    const int rest = size - hop;
    return static_cast<int>(rest / period * weight + std::min<std::int64_t>(rest % period, weight));
  }
};

task<> repack(execution& run, digit_runs runs, bytes by_distance, bytes packed, bool packing) {
  const blocks cut = run.blocks_of(by_distance);
  for (std::int64_t first = runs.hop; first < run.size(); first += runs.period) {
    const bytes held = cut.between(first, std::min<std::int64_t>(first + runs.weight, run.size())).of(by_distance);
    run.copy(packing ? packed.first(held.size()) : held, packing ? held : packed.first(held.size()));
    packed = packed.subspan(held.size());
    co_await run.received();
  }
}

}  // namespace

/// A block travels the distance to its rank one digit at a time, packed with all others that have that digit. So each
/// rank sends few messages, at the price of copies.
task<> alltoall_bruck(execution& run) {
  const circle members = run.by_rank();
  const int size = run.size();
  const blocks cut = run.blocks_of(run.in());
  const bytes by_distance = run.allocate(run.in().size());
  const bytes outgoing = run.allocate(run.in().size());
  const bytes incoming = run.allocate(run.in().size());
  run.copy(cut.between(0, size - run.rank()).of(by_distance), cut.between(run.rank(), size).of(run.in()));
  run.copy(cut.between(size - run.rank(), size).of(by_distance), cut.between(0, run.rank()).of(run.in()));
  co_await run.received();

  enum class stage : std::uint8_t { pack, swap, unpack };
  for (std::int64_t weight = 1; weight < size; weight *= run.radix()) {
    for (const stage now : std::array{stage::pack, stage::swap, stage::unpack}) {
      digit_runs runs{static_cast<int>(weight), static_cast<int>(weight), weight * run.radix()};
      for (int packed = 0; runs.hop < std::min<std::int64_t>(runs.period, size); runs.hop += runs.weight) {
        const extent message = cut.between(packed, packed + runs.count(size));
        packed += runs.count(size);
        if (now == stage::swap) {
          run.send(members.after(runs.hop), message.of(outgoing));
          run.receive(members.after(-runs.hop), message.of(incoming));
        } else {
          const bool packing = now == stage::pack;
          co_await repack(run, runs, by_distance, message.of(packing ? outgoing : incoming), packing);
        }
      }
      co_await run.settled();
    }
  }

  for (int distance = 0; distance < size; ++distance) {
    run.copy(cut[members.after(-distance)].of(run.out()), cut[distance].of(by_distance));
    co_await run.received();
  }
}

}  // namespace colane::coll
