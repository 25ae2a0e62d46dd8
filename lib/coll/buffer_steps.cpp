#include <colane/base/bulk_copy.hpp>
#include <colane/coll/loan.hpp>
#include <colane/coll/steps.hpp>

#include <algorithm>
#include <memory>

namespace colane::coll {
namespace {

/// Below this, messages that need no answer are quicker.
constexpr std::size_t least_size = std::size_t{16} << 10;

/// Reduces one slice in the order of `reduce_blocks`, and writes it to all. Gives the member that was out of reach, or
/// `no_peer`.
int reduce_slice(execution& run, const circle& members, const loan_terms* lent, extent slice) {
  const call& arguments = run.arguments();
  const kernel combine = run.team().kernels().find(arguments.op, arguments.type);
  const bytes result = slice.of(run.out());
  const std::byte* partial = slice.of(run.in()).data();
  for (int step = 1; step < members.size(); ++step) {
    const int peer = members[members.after(-step)];
    borrowed theirs(run, peer, lent[peer], lent[peer].in, slice);
    if (theirs.data() == nullptr) return peer;
    combine(result.data(), theirs.data(), partial, slice.size, nullptr);
    if (!theirs.give_back()) return peer;
    partial = result.data();
  }
  if (arguments.op == reduce_op::avg) run.team().kernels().divide(arguments.type, result, members.size());
  for (int step = 1; step < members.size(); ++step) {
    const int peer = members[members.after(-step)];
    // What was just read is in the cache, however large the whole.
    const std::size_t total = lent[peer].in.address == lent[peer].out.address ? 0 : run.out().size();
    if (!borrowed::write(run, peer, lent[peer], lent[peer].out.advanced(slice.offset), result, total)) return peer;
  }
  run.sched->charge(slice.size * (members.size() - 1));
  return no_peer;
}

}  // namespace

bool may_reduce_across_buffers(execution& run) {
  return run.in().size() > least_size && has_kernel(run.arguments().op) && run.size() <= run.radix() &&
         run.ranks().hosts() == 1;
}

task<bool> reduce_across_buffers(execution& run) {
  const circle members = run.by_host();
  const int size = members.size();
  auto* const offered = reinterpret_cast<loan_terms*>(run.allocate(2 * size * sizeof(loan_terms)).data());
  loan_terms* const lent = offered + size;
  std::uninitialized_value_construct_n(offered, 2 * size);

  run.phase("offer buffers");
  const loan* const own = loan::is_possible(run) ? &run.begin_loan() : nullptr;
  for (int step = 1; step < size; ++step) {
    const int peer = members[members.after(step)];
    if (own != nullptr) offered[peer] = own->terms_for(peer);
    run.send(peer, detail::bytes_of_value(offered[peer]));
    run.receive(peer, std::as_writable_bytes(std::span(lent + peer, 1)));
  }
  // A rank that cannot lend knows the outcome, and loses no time.
  if (own == nullptr) co_return false;
  co_await run.received();
  if (std::count_if(lent, lent + size, [](const loan_terms& terms) { return terms.lends != 0; }) != size - 1) {
    run.end_loan();
    co_return false;
  }

  run.phase("reduce across buffers");
  for (int step = 1; step < size; ++step) run.receive(members[members.after(step)], {});
  const std::size_t element_size = run.arguments().element_size;
  const std::size_t slice_size = whole_elements(detail::scheduler::slice_bytes / std::min(size - 1, 8), element_size);
  for (const extent part : run.segments_of(run.in().size())) {
    const extent share = blocks(part.size, size, element_size)[members.self()];
    for (const extent slice : segments(share.size, slice_size)) {
      const int lost = reduce_slice(run, members, lent, {part.offset + share.offset + slice.offset, slice.size});
      // Word of a revocation or a death is on its way. This receive matches nothing, and fails with the true cause.
      if (lost != no_peer) run.receive(lost, {});
      co_await run.received(lost != no_peer ? 0 : size);
    }
  }
  for (int step = 1; step < size; ++step) run.send(members[members.after(step)], {});
  co_await run.received();
  run.end_loan();
  co_return true;
}

}  // namespace colane::coll
