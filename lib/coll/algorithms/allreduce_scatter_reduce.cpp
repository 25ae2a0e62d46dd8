#include <colane/coll/steps.hpp>

namespace colane::coll {

/// Each rank reduces one share of a segment, and then all gather the shares, in rounds of up to `radix` ranks.
task<> allreduce_scatter_reduce(execution& run) {
  if (may_reduce_across_buffers(run)) {
    const bool done = co_await reduce_across_buffers(run);
    if (done) co_return;
  }
  const butterfly group(run.by_host(), run.radix());
  for (const extent part : run.segments_of(run.in().size())) {
    const bytes total = part.of(run.out());
    co_await reduce_shares(run, group, part.of(run.in()), total);
    co_await run.average(share_of(run, group, part.size, group.rounds()).of(total));
    co_await allgather_shares(run, group, total);
  }
}

}  // namespace colane::coll
