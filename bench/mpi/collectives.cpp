#include "bench/common/blocking_loops.hpp"
#include "bench/mpi/driver.hpp"

#include <vector>

namespace bench::mpi {
namespace {

/// Blocks that lie one after another, as MPI's v forms want them described.
struct layout {
  explicit layout(const std::vector<std::size_t>& sizes) {
    std::size_t offset = 0;
    for (const std::size_t size : sizes) {
      counts.push_back(narrow(size));
      offsets.push_back(narrow(offset));
      offset += size;
    }
  }

  std::vector<int> counts;
  std::vector<int> offsets;
};

class caller {
 public:
  caller(collective kind, const collective_data& data, int rank)
      : kind_(kind), data_(data), rank_(rank), blocks_(data.counts()), received_(data.out_counts()) {}

  void operator()(int root) const { call(data_.in(root).data(), data_.out(root).data(), root); }

 private:
  void call(float* in, float* out, int root) const {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;
    const int count = blocks_.counts[rank_];
    const int* counts = blocks_.counts.data();
    const int* offsets = blocks_.offsets.data();
    // MPI has no fan-in or fan-out, and skips a collective of no data. One byte is the nearest.
    unsigned char token = 0;
    unsigned char tokens = 0;
    switch (kind_) {
      case collective::barrier: MPI_Barrier(world); break;
      case collective::fanin: MPI_Reduce(&token, &tokens, 1, MPI_BYTE, MPI_BOR, root, world); break;
      case collective::fanout: MPI_Bcast(&token, 1, MPI_BYTE, root, world); break;
      case collective::broadcast: MPI_Bcast(root == rank_ ? in : out, count, type, root, world); break;
      case collective::reduce: MPI_Reduce(in, out, count, type, MPI_SUM, root, world); break;
      case collective::allreduce: MPI_Allreduce(in, out, count, type, MPI_SUM, world); break;
      case collective::gather: MPI_Gather(in, count, type, out, count, type, root, world); break;
      case collective::gatherv: MPI_Gatherv(in, count, type, out, counts, offsets, type, root, world); break;
      case collective::scatter: MPI_Scatter(in, count, type, out, count, type, root, world); break;
      case collective::scatterv: MPI_Scatterv(in, counts, offsets, type, out, count, type, root, world); break;
      case collective::allgather: MPI_Allgather(in, count, type, out, count, type, world); break;
      case collective::allgatherv: MPI_Allgatherv(in, count, type, out, counts, offsets, type, world); break;
      case collective::alltoall: MPI_Alltoall(in, count, type, out, count, type, world); break;
      case collective::alltoallv:
        MPI_Alltoallv(in, counts, offsets, type, out, received_.counts.data(), received_.offsets.data(), type, world);
        break;
      case collective::reduce_scatter: MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, world); break;
      case collective::reduce_scatterv: MPI_Reduce_scatter(in, out, counts, type, MPI_SUM, world); break;
      case collective::scan: MPI_Scan(in, out, count, type, MPI_SUM, world); break;
      case collective::exscan: MPI_Exscan(in, out, count, type, MPI_SUM, world); break;
    }
  }

  collective kind_;
  const collective_data& data_;
  int rank_;
  layout blocks_;
  layout received_;
};

figures measure(place world, const trial& measured) {
  const collective_shape& shape = shape_of(measured.name);
  const collective_data data(shape, measured, world.rank, world.size);
  return time_collective(world, measured, data, caller(shape.kind, data, world.rank));
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::collectives_suite(), bench::mpi::measure, argc, argv); }
