#include <colane/coll/algorithm.hpp>

#include <array>

namespace colane::coll {

// Each is in the file of its name under algorithms/.
algorithm_body allgather_bruck, allgather_hierarchical, allgather_ring, allreduce_hierarchical, allreduce_knomial,
    allreduce_pipelined_tree, allreduce_ring, allreduce_scatter_reduce, allreduce_tree, alltoall_bruck,
    alltoall_hierarchical, alltoall_pairwise, broadcast_scatter_allgather, broadcast_tree, gather_direct,
    gather_knomial, reduce_scatter_gather, reduce_scatter_pairwise, reduce_scatter_ring, reduce_scatter_tree,
    reduce_tree, scan_chain, scan_doubling, scatter_direct, scatter_knomial;

namespace {

using enum collective;
using enum self_checking;

template <class... Kinds>
constexpr std::uint32_t of(Kinds... kinds) {
  return ((1U << static_cast<unsigned>(kinds)) | ...);
}

bool in_order(const layout& /*ranks*/) { return true; }
bool in_any_order(const layout& /*ranks*/) { return false; }
bool host_by_host(const layout& ranks) { return ranks.in_rank_order(); }

constexpr auto table = std::to_array<algorithm>({
    {of(allreduce, barrier), "tree", allreduce_tree, in_order, on_the_tree, 1, true},
    {of(allreduce, barrier), "knomial", allreduce_knomial, in_order, with_two_ranks, 2, true},
    {of(allreduce), "pipelined_tree", allreduce_pipelined_tree, in_order, on_the_tree, 0},
    {of(allreduce), "scatter_reduce", allreduce_scatter_reduce, in_order, with_two_ranks, 2},
    {of(allreduce), "ring", allreduce_ring, in_any_order, with_two_ranks, 0},
    {of(allreduce), "hierarchical", allreduce_hierarchical, host_by_host, never, 2},
    {of(broadcast, fanout), "tree", broadcast_tree, in_order, never, 0},
    {of(broadcast), "scatter_allgather", broadcast_scatter_allgather, in_order, never, 2},
    {of(reduce, fanin), "tree", reduce_tree, in_order, on_the_tree, 0},
    {of(reduce), "scatter_gather", reduce_scatter_gather, in_any_order, with_two_ranks, 2},
    {of(gather, gatherv), "direct", gather_direct, in_order, never, 0},
    {of(gather), "knomial", gather_knomial, in_order, never, 2},
    {of(scatter, scatterv), "direct", scatter_direct, in_order, never, 0},
    {of(scatter), "knomial", scatter_knomial, in_order, never, 2},
    {of(allgather, allgatherv), "bruck", allgather_bruck, in_order, with_two_ranks, 2},
    {of(allgather, allgatherv), "ring", allgather_ring, in_order, with_two_ranks, 0},
    {of(allgather, allgatherv), "hierarchical", allgather_hierarchical, in_order, never, 2},
    {of(alltoall, alltoallv), "pairwise", alltoall_pairwise, in_order, with_two_ranks, 1},
    {of(alltoall), "bruck", alltoall_bruck, in_order, with_two_ranks, 2},
    {of(alltoall), "hierarchical", alltoall_hierarchical, in_order, never, 0},
    {of(reduce_scatter, reduce_scatterv), "pairwise", reduce_scatter_pairwise, in_order, with_two_ranks, 0},
    {of(reduce_scatter, reduce_scatterv), "ring", reduce_scatter_ring, in_any_order, with_two_ranks, 0},
    {of(reduce_scatter, reduce_scatterv), "tree", reduce_scatter_tree, in_order, on_the_tree, 1},
    {of(scan, exscan), "doubling", scan_doubling, in_order, never, 0},
    {of(scan, exscan), "chain", scan_chain, in_order, never, 0},
});

}  // namespace

std::span<const algorithm> algorithms() noexcept { return table; }

const algorithm* find_algorithm(collective kind, std::string_view name) noexcept {
  for (const algorithm& row : table) {
    if (row.serves(kind) && row.name == name) return &row;
  }
  return nullptr;
}

}  // namespace colane::coll
