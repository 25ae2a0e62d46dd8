#include "bench/common/suite.hpp"

#include "bench/common/collective_data.hpp"
#include "bench/common/report.hpp"

#include <cstring>
#include <new>
#include <stdexcept>

namespace bench {
namespace {

using namespace std::chrono_literals;

block allocate_ordinary(std::size_t size) {
  static constexpr std::align_val_t page{4096};
  std::shared_ptr<void> owner(operator new(size, page), [](void* memory) { operator delete(memory, page); });
  std::memset(owner.get(), 0, size);
  return {owner, {static_cast<std::byte*>(owner.get()), size}};
}

std::vector<std::size_t> size_ladder() {
  return {8, 64, 512, 4 * kib, 16 * kib, 64 * kib, 256 * kib, mib, 8 * mib, 64 * mib};
}

}  // namespace

const memory_kind ordinary_memory{"ordinary", allocate_ordinary};

suite lanes_suite() {
  const std::vector<std::size_t> bulk{32 * kib, mib, 16 * mib};
  return {.name = "lanes",
          .summary =
              "Round trip of an 8-byte ping that is due every 200 us, timed from when it was due.\n"
              "  idle       nothing else is sent\n"
              "  same_lane  the ping shares its lane with four bulk messages in flight, of the size shown\n"
              "  high_lane  the same bulk, but the ping has the high lane (in MPI, its own communicator)",
          .cases = {{"idle", {}}, {"same_lane", bulk}, {"high_lane", bulk}},
          .pairwise = true,
          .time_box = 500ms,
          .quick_time_box = 200ms,
          .conclusion = compare_lanes};
}

suite p2p_suite() {
  return {.name = "p2p",
          .summary =
              "Time per message between two ranks.\n"
              "  one_way  half a round trip; each side rewrites a byte in every cache line that arrived\n"
              "  stream   64 sends started together (4 above 64 KiB), then one acknowledgement",
          .cases = {{"one_way", size_ladder()}, {"stream", {8, 512, 64 * kib, mib, 16 * mib}}},
          .pairwise = true};
}

suite allreduce_suite() {
  return {.name = "allreduce",
          .summary = "Time per sum of floats, in place; each rank first rewrites a byte in every cache line.",
          .cases = {{"in_place", size_ladder()}}};
}

suite urgent_allreduce_suite() {
  return {.name = "urgent_allreduce",
          .summary =
              "Time of an 8-byte allreduce that is due every 200 us, from when it was due.\n"
              "  idle       nothing else is sent\n"
              "  high_lane  on the high lane (in MPI, its own communicator), during allreduces of the size shown",
          .cases = {{"idle", {}}, {"high_lane", {256 * mib}}},
          .time_box = 500ms,
          .quick_time_box = 100ms};
}

suite collectives_suite() {
  suite result{.name = "collectives",
               .summary =
                   "Time per collective on floats. The size is one rank's block; in the v forms, odd ranks have half\n"
                   "as much again. The root moves on with each call. Inputs and outputs are rewritten, a byte a line."};
  for (const collective_shape& shape : collective_shapes()) {
    result.cases.push_back({shape.name, {}});
    if (shape.from != sources::none) result.cases.back().sizes = {8, mib};
  }
  return result;
}

suite teams_suite() {
  return {.name = "teams",
          .summary =
              "Time to make and release a team; a split reverses the ranks.\n"
              "  dup, split          one at a time, so that colane revives it from its cache\n"
              "  dup_new, split_new  256 are held at a time, so that nearly all are built anew",
          .cases = {{"dup", {}}, {"dup_new", {}}, {"split", {}}, {"split_new", {}}}};
}

suite rma_suite() {
  const std::vector<std::size_t> sizes{8, 4 * kib, mib};
  return {.name = "rma",
          .summary =
              "Time per one-sided access by the first rank to the last rank's window.\n"
              "  put                           each is complete at the target before the next starts\n"
              "  get, fetch_add, compare_swap  each has its result before the next starts\n"
              "  put_rate, get_rate, add_rate  64 in one request (in MPI, before one flush)",
          .cases = {{"put", sizes},
                    {"get", sizes},
                    {"fetch_add", {}},
                    {"compare_swap", {}},
                    {"put_rate", {8, 4 * kib}},
                    {"get_rate", {8, 4 * kib}},
                    {"add_rate", {}}},
          .pairwise = true};
}

void check_ranks(const suite& definition, int ranks) {
  if (definition.pairwise && ranks < 2) {
    throw std::invalid_argument(std::string(definition.name) + " needs at least two ranks");
  }
}

}  // namespace bench
