#include <colane/coll/execution.hpp>

namespace colane::coll {

/// Every member sends its block straight to the root.
task<> gather_direct(execution& run) {
  constexpr std::uint32_t window = 64;
  if (run.rank() != run.root()) {
    run.send(run.root(), run.in());
    co_return;
  }
  const blocks cut = run.blocks_of(run.out());
  for (int step = 1; step < run.size(); ++step) {
    const int member = run.by_rank().after(step);
    run.receive(member, cut[member].of(run.out()));
    co_await run.received(window);
  }
  run.copy(cut[run.rank()].of(run.out()), run.in());
}

}  // namespace colane::coll
