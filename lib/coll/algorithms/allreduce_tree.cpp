#include <colane/coll/steps.hpp>

namespace colane::coll {

/// Up the topology's tree and down again, with up to `radix` roots that exchange among themselves. Without data it is
/// a barrier.
task<> allreduce_tree(execution& run) { return reduce_along_tree(run, run.in(), run.out()); }

/// What the tree and the k-nomial exchange come to for two ranks. Sending a copy lets the result be written at once.
bool allreduce_in_a_pair(execution& run) {
  if (run.size() != 2 || run.radix() < 2 || run.in().size() > 256 || run.arguments().op == reduce_op::avg) return false;
  if (run.segments_of(run.in().size()).count() != 1) return false;
  const bytes copy = run.spare(run.in().size());
  detail::copy_bytes(copy.data(), run.in());
  run.send(1 - run.rank(), copy);
  run.absorb(1 - run.rank(), run.rank() == 0 ? side::right : side::left, run.in(), run.out());
  return true;
}

}  // namespace colane::coll
