#pragma once

#include "bench/common/suite.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace bench {

enum class collective : std::uint8_t {
  barrier,
  fanin,
  fanout,
  broadcast,
  reduce,
  allreduce,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  reduce_scatter,
  reduce_scatterv,
  scan,
  exscan,
};

/// Whose input makes up a rank's output: the root's, each rank's in turn, or a sum.
enum class sources : std::uint8_t { none, root, each, sum, sum_up_to_me, sum_before_me };

struct collective_shape {
  std::string_view name;
  collective kind;
  sources from = sources::none;
  bool to_root = false;    ///< Only the root gets an output.
  bool scattered = false;  ///< An input has a block for each rank.
  bool uneven = false;

  /// The calls beyond the usual warm-up that make every link which the timed ones use.
  [[nodiscard]] std::size_t calls_to_link(int ranks) const {
    const bool rooted = to_root || from == sources::root || kind == collective::fanin || kind == collective::fanout;
    return rooted ? ranks : 0;
  }
};

std::span<const collective_shape> collective_shapes();
const collective_shape& shape_of(std::string_view name);

/// Moves the root on with each call, so that calls depend on each other and cannot just pile up in a queue.
class rotation {
 public:
  explicit rotation(int ranks) : ranks_(ranks) {}

  int next() { return root_ = root_ + 1 == ranks_ ? 0 : root_ + 1; }
  [[nodiscard]] int current() const { return root_; }

 private:
  int ranks_;
  int root_ = 0;
};

/// One rank's arguments for a collective, and the result that it must give. They start as zeros, so that sums in place
/// stay finite however often they are repeated.
class collective_data {
 public:
  collective_data(const collective_shape& shape, const trial& measured, int rank, int ranks, bool in_place = false);

  static collective_data for_allreduce_in_place(const trial& measured, int rank, int ranks) {
    return {shape_of("allreduce"), measured, rank, ranks, true};
  }

  [[nodiscard]] const collective_shape& shape() const { return shape_; }

  /// Each is empty where this rank has none.
  [[nodiscard]] std::span<float> in(int root = 0) const {
    return shape_.from == sources::root && root != rank_ ? std::span<float>() : in_;
  }
  [[nodiscard]] std::span<float> out(int root = 0) const {
    const bool has_none = shape_.to_root ? root != rank_ : shape_.kind == collective::broadcast && root == rank_;
    return has_none ? std::span<float>() : out_;
  }

  /// The elements in each rank's block.
  [[nodiscard]] const std::vector<std::size_t>& counts() const { return counts_; }
  /// The elements that this rank's output has from each source.
  [[nodiscard]] const std::vector<std::size_t>& out_counts() const { return out_counts_; }

  /// Gives the input values that `check` knows, for one call.
  void prepare() const;
  /// Throws unless that call gave the right output.
  void check(int root = 0) const;

 private:
  void check_block(std::size_t offset, std::size_t count, int first_source, int sources_summed) const;

  collective_shape shape_;
  int rank_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> out_counts_;
  block in_memory_;
  block out_memory_;
  std::span<float> in_;
  std::span<float> out_;
};

}  // namespace bench
