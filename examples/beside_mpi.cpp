// An MPI program that owns main, and alternates MPI's collectives with colane's. Start it with mpirun.
#include <colane/colane.hpp>

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace {

/// The ranks of `comm` meet through MPI, so this works for any communicator and under any launcher.
colane::options meet_through(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return {.rank = rank, .size = size, .allgather = [comm](auto mine, auto all) {
            const int bytes = static_cast<int>(mine.size());
            MPI_Allgather(mine.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, comm);
          }};
}

void simulate(MPI_Comm comm) {
  colane::runtime self(meet_through(comm));
  const colane::team world = self.world();

  for (int step = 1; step <= 3; ++step) {
    int load = world.rank() == 0 ? step : 0;
    MPI_Bcast(&load, 1, MPI_INT, 0, comm);

    // Once this returns, no peer needs this rank's colane, so it may block in MPI.
    std::vector<int> field(100'000, load);
    self.block_on(world.allreduce(field, colane::sum));

    int expected = 0;
    MPI_Allreduce(&load, &expected, 1, MPI_INT, MPI_SUM, comm);
    if (std::ranges::count(field, expected) != std::ssize(field)) throw std::runtime_error("the sums differ");
    if (world.rank() == 0) std::printf("step %d: MPI and colane both sum to %d\n", step, expected);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    simulate(MPI_COMM_WORLD);
  } catch (const std::exception& why) {
    (void)std::fprintf(stderr, "%s\n", why.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
