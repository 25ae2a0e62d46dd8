// Runs every collective through MPI and through colane on the same seeded inputs, and requires the same answers.
// The values are so small that no sum or product of four is rounded.
#include <colane/colane.hpp>

#include <mpi.h>

#include <complex>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using located = colane::located<double, int>;

/// x -> scale * x + shift. Composing them is associative, but not commutative.
struct affine {
  std::uint32_t scale;
  std::uint32_t shift;

  bool operator==(const affine&) const = default;
};

constexpr auto compose = [](affine first, affine then) {
  return affine{then.scale * first.scale, then.scale * first.shift + then.shift};
};

// NOLINTNEXTLINE(*-non-const-parameter)
void compose_for_mpi(void* earlier, void* later, int* count, MPI_Datatype* /*type*/) {
  const auto* const first = static_cast<const affine*>(earlier);
  auto* const then = static_cast<affine*>(later);
  for (int i = 0; i < *count; ++i) then[i] = compose(first[i], then[i]);
}

template <class T>
T make_value(int one, int other) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(one);
  } else if constexpr (std::is_same_v<T, affine>) {
    return {static_cast<std::uint32_t>(one), static_cast<std::uint32_t>(other)};
  } else if constexpr (std::is_same_v<T, located>) {
    return {static_cast<double>(one), other};
  } else {
    return {static_cast<double>(one), static_cast<double>(other)};
  }
}

/// Blocks of different sizes, as both libraries want them.
struct blocks {
  explicit blocks(std::vector<int> sizes) : counts(std::move(sizes)), offsets(counts.size()) {
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
  }
  [[nodiscard]] int total() const { return offsets.back() + counts.back(); }
  [[nodiscard]] int of(int rank) const { return counts[static_cast<std::size_t>(rank)]; }

  std::vector<int> counts;
  std::vector<int> offsets;
};

class comparison {
 public:
  /// Each type and operator meets each count, with the root and the lane going round.
  void run() {
    MPI_Op composition = MPI_OP_NULL;
    MPI_Op_create(compose_for_mpi, 0, &composition);
    for (const int count : {0, 1, 37, 1024, 40'001}) {
      count_ = count;
      move<std::uint8_t>("uint8", MPI_UINT8_T);
      move<double>("double", MPI_DOUBLE);
      combine<float>("float sum", MPI_FLOAT, colane::sum, MPI_SUM);
      combine<double>("double prod", MPI_DOUBLE, colane::prod, MPI_PROD);
      combine<double>("double min", MPI_DOUBLE, colane::min, MPI_MIN);
      combine<std::complex<double>>("complex prod", MPI_C_DOUBLE_COMPLEX, colane::prod, MPI_PROD);
      combine<std::uint8_t>("uint8 max", MPI_UINT8_T, colane::max, MPI_MAX);
      combine<std::uint8_t>("uint8 bit_xor", MPI_UINT8_T, colane::bit_xor, MPI_BXOR);
      combine<std::int64_t>("int64 sum", MPI_INT64_T, colane::sum, MPI_SUM);
      combine<std::int64_t>("int64 bit_and", MPI_INT64_T, colane::bit_and, MPI_BAND);
      combine<std::int64_t>("int64 logical_xor", MPI_INT64_T, colane::logical_xor, MPI_LXOR);
      combine<located>("minloc", MPI_DOUBLE_INT, colane::minloc, MPI_MINLOC);
      combine<affine>("composition", MPI_UINT64_T, compose, composition);
    }
    MPI_Op_free(&composition);
    std::printf("rank %d: all %d answers are the same\n", rank_, answers_);
  }

 private:
  template <class T>
  void move(const char* name, MPI_Datatype type) {
    begin(name);
    const blocks uneven = shared_blocks();
    const int own = uneven.of(rank_);
    const int* const counts = uneven.counts.data();
    const int* const offsets = uneven.offsets.data();
    const std::vector<T> one = input<T>(count_);
    const std::vector<T> all = input<T>(count_ * size_);
    const std::vector<T> mine = input<T>(own);
    const std::vector<T> everybodys = input<T>(uneven.total());
    answers<T> out(*this);

    out.ours = out.theirs = one;
    MPI_Bcast(out.theirs.data(), count_, type, root_, comm_);
    out.check("broadcast", world_.broadcast(out.ours, root_, lane_));
    MPI_Gather(one.data(), count_, type, out.make(count_ * size_), count_, type, root_, comm_);
    out.check("gather", world_.gather(one, out.ours, root_, lane_), rank_ == root_);
    MPI_Gatherv(mine.data(), own, type, out.make(uneven.total()), counts, offsets, type, root_, comm_);
    out.check("gatherv", world_.gatherv(mine, out.ours, uneven.counts, root_, lane_), rank_ == root_);
    MPI_Scatter(all.data(), count_, type, out.make(count_), count_, type, root_, comm_);
    out.check("scatter", world_.scatter(all, out.ours, root_, lane_));
    MPI_Scatterv(everybodys.data(), counts, offsets, type, out.make(own), own, type, root_, comm_);
    out.check("scatterv", world_.scatterv(everybodys, uneven.counts, out.ours, root_, lane_));
    MPI_Allgather(one.data(), count_, type, out.make(count_ * size_), count_, type, comm_);
    out.check("allgather", world_.allgather(one, out.ours, lane_));
    MPI_Allgatherv(mine.data(), own, type, out.make(uneven.total()), counts, offsets, type, comm_);
    out.check("allgatherv", world_.allgatherv(mine, out.ours, uneven.counts, lane_));
    MPI_Alltoall(all.data(), count_, type, out.make(count_ * size_), count_, type, comm_);
    out.check("alltoall", world_.alltoall(all, out.ours, lane_));

    std::vector<blocks> rows;
    std::vector<int> column;
    for (int from = 0; from < size_; ++from) column.push_back(rows.emplace_back(shared_blocks()).of(rank_));
    const blocks& sent = rows[static_cast<std::size_t>(rank_)];
    const blocks received(column);
    const std::vector<T> outgoing = input<T>(sent.total());
    MPI_Alltoallv(outgoing.data(), sent.counts.data(), sent.offsets.data(), type, out.make(received.total()),
                  received.counts.data(), received.offsets.data(), type, comm_);
    out.check("alltoallv", world_.alltoallv(outgoing, sent.counts, out.ours, received.counts, lane_));
  }

  template <class T, class Op>
  void combine(const char* name, MPI_Datatype type, const Op& op, MPI_Op mpi_op) {
    begin(name);
    const blocks uneven = shared_blocks();
    const std::vector<T> one = input<T>(count_);
    const std::vector<T> all = input<T>(count_ * size_);
    const std::vector<T> everybodys = input<T>(uneven.total());
    answers<T> out(*this);

    MPI_Allreduce(one.data(), out.make(count_), count_, type, mpi_op, comm_);
    out.check("allreduce", world_.allreduce(one, out.ours, op, lane_));
    MPI_Reduce(one.data(), out.make(count_), count_, type, mpi_op, root_, comm_);
    out.check("reduce", world_.reduce(one, out.ours, op, root_, lane_), rank_ == root_);
    MPI_Scan(one.data(), out.make(count_), count_, type, mpi_op, comm_);
    if (mpi_op == MPI_LXOR && rank_ == 0) out.expect_truth_values();
    out.check("scan", world_.scan(one, out.ours, op, lane_));
    MPI_Exscan(one.data(), out.make(count_), count_, type, mpi_op, comm_);
    if (mpi_op == MPI_LXOR && rank_ == 1) out.expect_truth_values();
    out.check("exscan", world_.exscan(one, out.ours, op, lane_), rank_ != 0);
    MPI_Reduce_scatter_block(all.data(), out.make(count_), count_, type, mpi_op, comm_);
    out.check("reduce_scatter", world_.reduce_scatter(all, out.ours, op, lane_));
    MPI_Reduce_scatter(everybodys.data(), out.make(uneven.of(rank_)), uneven.counts.data(), type, mpi_op, comm_);
    out.check("reduce_scatterv", world_.reduce_scatterv(everybodys, out.ours, uneven.counts, op, lane_));
  }

  template <class T>
  struct answers {
    explicit answers(comparison& judge) : owner(judge) {}

    /// Makes room for both, filled differently, and returns MPI's.
    T* make(int count) {
      ours.assign(static_cast<std::size_t>(count), make_value<T>(100, 100));
      theirs.assign(ours.size(), make_value<T>(101, 101));
      return theirs.data();
    }

    /// MPI passes a lone operand on as it is, where colane promises 0 or 1.
    void expect_truth_values() {
      if constexpr (std::is_integral_v<T>) {
        for (T& value : theirs) value = value != 0 ? 1 : 0;
      }
    }

    template <class Operation>
    void check(const char* collective, Operation operation, bool defined_here = true) {
      owner.self_.block_on(operation);
      if (defined_here) owner.require(ours == theirs, collective);
    }

    comparison& owner;
    std::vector<T> ours;
    std::vector<T> theirs;
  };

  /// The collectives without data have no answer, but must let everybody through.
  void begin(const char* name) {
    subject_ = name;
    root_ = (root_ + 1) % size_;
    lane_.priority = shared_dice_() % 2 == 0 ? colane::priority::normal : colane::priority::high;
    self_.block_on(world_.fanin(root_, lane_));
    self_.block_on(world_.fanout(root_, lane_));
    MPI_Barrier(comm_);
    self_.block_on(world_.barrier(lane_));
  }

  void require(bool same, const std::string& collective) {
    ++answers_;
    if (same) return;
    throw std::runtime_error(collective + " differs on rank " + std::to_string(rank_) + ": " + subject_ + ", count " +
                             std::to_string(count_) + ", root " + std::to_string(root_));
  }

  template <class T>
  std::vector<T> input(int count) {
    const auto roll = [&] { return static_cast<int>(own_dice_() % 15) - 7; };
    std::vector<T> values(static_cast<std::size_t>(count));
    for (T& value : values) value = make_value<T>(roll(), roll());
    return values;
  }

  /// The same on every rank. Some are empty.
  blocks shared_blocks() {
    std::vector<int> counts(static_cast<std::size_t>(size_));
    for (int& count : counts) {
      count = shared_dice_() % 4 == 0 ? 0 : static_cast<int>(shared_dice_() % static_cast<unsigned>(count_ + 2));
    }
    return blocks(counts);
  }

  MPI_Comm comm_ = MPI_COMM_WORLD;
  colane::runtime self_;
  colane::team world_ = self_.world();
  int rank_ = world_.rank();
  int size_ = world_.size();
  std::minstd_rand shared_dice_{static_cast<unsigned>(size_)};
  std::minstd_rand own_dice_{static_cast<unsigned>(7919 * (rank_ + 1))};
  colane::operation_options lane_;
  std::string subject_;
  int count_ = 0;
  int root_ = 0;
  int answers_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    comparison().run();
  } catch (const std::exception& why) {
    (void)std::fprintf(stderr, "%s\n", why.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
