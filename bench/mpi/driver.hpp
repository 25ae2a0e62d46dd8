#pragma once

#include "bench/common/blocking.hpp"
#include "bench/common/command_line.hpp"
#include "bench/common/report.hpp"
#include "bench/common/suite.hpp"
#include "bench/common/timing.hpp"

#include <mpi.h>

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace bench::mpi {

using place = const company&;

/// MPI counts in `int`.
inline int narrow(std::size_t count) {
  if (!std::in_range<int>(count)) throw std::length_error("the size is beyond MPI's counts");
  return static_cast<int>(count);
}

inline double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

inline const company& everyone() {
  static const company world = [] {
    company made{.barrier = [] { MPI_Barrier(MPI_COMM_WORLD); }, .slowest = slowest};
    MPI_Comm_rank(MPI_COMM_WORLD, &made.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &made.size);
    return made;
  }();
  return world;
}

template <class Repeat>
figures time_batches(const trial& measured, std::size_t operations_per_iteration, Repeat repeat) {
  return bench::time_batches(everyone(), measured, operations_per_iteration, repeat);
}

/// A second communicator of all ranks: the nearest that MPI has to a second lane.
class second_world {
 public:
  second_world() { MPI_Comm_dup(MPI_COMM_WORLD, &handle); }
  second_world(const second_world&) = delete;
  second_world& operator=(const second_world&) = delete;
  // Freeing is collective, so a rank that has failed alone must not try.
  ~second_world() {
    if (std::uncaught_exceptions() == 0) MPI_Comm_free(&handle);
  }

  MPI_Comm handle{};
};

/// The `main` of a twin. Rank 0's figures are printed.
inline int run(const suite& definition, figures (*measure)(place, const trial&), int argc, char** argv) {
  const request asked = read_command_line(definition, {ordinary_memory, unaligned_memory}, argc, argv);
  MPI_Init(&argc, &argv);
  const company& world = everyone();
  try {
    const auto rows = measure_each(world, definition, asked, [&](const trial& each) { return measure(world, each); });
    if (world.rank == 0) print(definition, {"MPI", "", world.size, rows}, asked.json);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "rank %d: %s\n", world.rank, failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}

}  // namespace bench::mpi
