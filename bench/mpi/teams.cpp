#include "bench/common/data.hpp"
#include "bench/mpi/driver.hpp"

#include <algorithm>
#include <vector>

namespace bench::mpi {
namespace {

MPI_Comm make(place world, bool splits) {
  MPI_Comm made = MPI_COMM_NULL;
  if (splits) {
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world.rank, &made);
  } else {
    MPI_Comm_dup(MPI_COMM_WORLD, &made);
  }
  int rank = 0;
  MPI_Comm_rank(made, &rank);
  if (rank != (splits ? world.size - 1 - world.rank : world.rank)) wrong_data("team", 0);
  return made;
}

figures measure(place world, const trial& measured) {
  const std::size_t most = teams_held(measured.name.ends_with("new"));
  return time_batches(measured, 1, [&](std::size_t calls) {
    for (; calls > 0; calls -= std::min(calls, most)) {
      std::vector<MPI_Comm> held;
      while (held.size() < std::min(calls, most)) held.push_back(make(world, measured.name.starts_with("split")));
      for (MPI_Comm& each : held) MPI_Comm_free(&each);
    }
  });
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::teams_suite(), bench::mpi::measure, argc, argv); }
