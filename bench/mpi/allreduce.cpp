#include "bench/common/blocking_loops.hpp"
#include "bench/mpi/driver.hpp"

namespace bench::mpi {
namespace {

figures measure(place world, const trial& measured) {
  return time_allreduce(world, measured, [count = narrow(measured.size / sizeof(float))](std::span<float> values) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  });
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::allreduce_suite(), bench::mpi::measure, argc, argv); }
