#pragma once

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

struct place {
  int rank = 0;
  int size = 0;
};

/// MPI counts in `int`.
inline int narrow(std::size_t count) {
  if (!std::in_range<int>(count)) throw std::length_error("the size is beyond MPI's counts");
  return static_cast<int>(count);
}

inline double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

/// Times batches of `repeat(iterations)`, which every rank runs.
template <class Repeat>
figures time_batches(const trial& measured, std::size_t operations_per_iteration, Repeat repeat) {
  batches timing(measured);
  while (!timing.done()) {
    MPI_Barrier(MPI_COMM_WORLD);
    const clock::time_point start = clock::now();
    repeat(timing.iterations());
    timing.record(slowest(seconds_since(start)));
  }
  return timing.summary(operations_per_iteration);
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
  const request asked = read_command_line(definition, {ordinary_memory}, argc, argv);
  MPI_Init(&argc, &argv);
  place world;
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  report results{.library = "MPI", .ranks = world.size};
  std::string doing = "starting";
  try {
    check_ranks(definition, world.size);
    for (const trial& each : asked.trials) {
      doing = describe(each);
      results.rows.push_back({each, measure(world, each)});
    }
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "rank %d: %s: %s\n", world.rank, doing.c_str(), failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world.rank == 0) print(definition, results, asked.json);
  MPI_Finalize();
  return 0;
}

}  // namespace bench::mpi
