#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"
#include "bench/mpi/driver.hpp"

namespace bench::mpi {
namespace {

figures measure(place world, const trial& measured) {
  const auto data = collective_data::for_allreduce_in_place(measured, world.rank, world.size);
  const auto repeat = [values = data.in(), count = narrow(data.in().size())](std::size_t calls) {
    for (; calls > 0; --calls) {
      touch(values);
      MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
  };
  figures result = time_batches(measured, 1, repeat);
  data.prepare();
  repeat(1);
  data.check();
  return result;
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::allreduce_suite(), bench::mpi::measure, argc, argv); }
