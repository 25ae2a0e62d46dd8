#include "bench/common/collective_data.hpp"

#include "bench/common/data.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace bench {
namespace {

constexpr auto shapes = std::to_array<collective_shape>({
    {"barrier", collective::barrier},
    {"fanin", collective::fanin},
    {"fanout", collective::fanout},
    {"broadcast", collective::broadcast, sources::root},
    {.name = "reduce", .kind = collective::reduce, .from = sources::sum, .to_root = true},
    {"allreduce", collective::allreduce, sources::sum},
    {.name = "gather", .kind = collective::gather, .from = sources::each, .to_root = true},
    {.name = "gatherv", .kind = collective::gatherv, .from = sources::each, .to_root = true, .uneven = true},
    {.name = "scatter", .kind = collective::scatter, .from = sources::root, .scattered = true},
    {.name = "scatterv", .kind = collective::scatterv, .from = sources::root, .scattered = true, .uneven = true},
    {"allgather", collective::allgather, sources::each},
    {.name = "allgatherv", .kind = collective::allgatherv, .from = sources::each, .uneven = true},
    {.name = "alltoall", .kind = collective::alltoall, .from = sources::each, .scattered = true},
    {.name = "alltoallv", .kind = collective::alltoallv, .from = sources::each, .scattered = true, .uneven = true},
    {.name = "reduce_scatter", .kind = collective::reduce_scatter, .from = sources::sum, .scattered = true},
    {.name = "reduce_scatterv",
     .kind = collective::reduce_scatterv,
     .from = sources::sum,
     .scattered = true,
     .uneven = true},
    {"scan", collective::scan, sources::sum_up_to_me},
    {"exscan", collective::exscan, sources::sum_before_me},
});

// An input element is the sum of these two small integers, so every order of addition gives the same float.
int term_of_index(std::size_t index) { return static_cast<int>(static_cast<std::uint32_t>(index) * 0x9e3779b1 >> 25); }
int term_of_rank(int rank) { return rank % 61 + 1; }

std::size_t total(std::span<const std::size_t> counts) { return std::reduce(counts.begin(), counts.end()); }

std::span<float> as_floats(const block& memory) {
  return {reinterpret_cast<float*>(memory.data.data()), memory.data.size() / sizeof(float)};
}

}  // namespace

std::span<const collective_shape> collective_shapes() { return shapes; }

const collective_shape& shape_of(std::string_view name) {
  return shapes.at(std::ranges::find(shapes, name, &collective_shape::name) - shapes.begin());
}

collective_data::collective_data(const collective_shape& shape, const trial& measured, int rank, int ranks,
                                 bool in_place)
    : shape_(shape), rank_(rank) {
  const std::size_t count = measured.size / sizeof(float);
  for (int each = 0; each < ranks; ++each) counts_.push_back(shape.uneven && each % 2 == 1 ? count * 3 / 2 : count);
  const std::size_t mine = counts_[rank];
  out_counts_ = shape.scattered ? std::vector<std::size_t>(ranks, mine) : counts_;

  const auto allocate = [&](std::size_t floats) { return measured.memory.allocate(floats * sizeof(float)); };
  in_memory_ = allocate(shape.scattered ? total(counts_) : mine);
  out_memory_ = in_place ? in_memory_ : allocate(shape.from == sources::each ? total(out_counts_) : mine);
  in_ = as_floats(in_memory_);
  out_ = as_floats(out_memory_);
}

void collective_data::prepare() const {
  const int mine = term_of_rank(rank_);
  for (std::size_t index = 0; index < in_.size(); ++index) in_[index] = static_cast<float>(term_of_index(index) + mine);
}

void collective_data::check(int root) const {
  if (out(root).empty()) return;
  const int ranks = static_cast<int>(counts_.size());
  switch (shape_.from) {
    case sources::none: break;
    case sources::root: check_block(0, out_.size(), root, 1); break;
    case sources::sum: check_block(0, out_.size(), 0, ranks); break;
    case sources::sum_up_to_me: check_block(0, out_.size(), 0, rank_ + 1); break;
    case sources::sum_before_me: check_block(0, rank_ == 0 ? 0 : out_.size(), 0, rank_); break;
    case sources::each:
      std::size_t offset = 0;
      for (int source = 0; source < ranks; offset += out_counts_[source++]) {
        check_block(offset, out_counts_[source], source, 1);
      }
  }
}

void collective_data::check_block(std::size_t offset, std::size_t count, int first_source, int sources_summed) const {
  const std::size_t origin = shape_.scattered ? total(std::span(counts_).first(rank_)) : 0;
  int rank_terms = 0;
  for (int each = 0; each < sources_summed; ++each) rank_terms += term_of_rank(first_source + each);
  for (std::size_t index = 0; index < count; ++index) {
    const int expected = term_of_index(origin + index) * sources_summed + rank_terms;
    if (out_[offset + index] != static_cast<float>(expected)) wrong_data("element", offset + index);
  }
}

}  // namespace bench
