#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"
#include "bench/mpi/driver.hpp"

#include <cstdint>
#include <numeric>
#include <vector>

namespace bench::mpi {
namespace {

/// Starts each urgent allreduce once it is due, without waiting for the earlier ones.
class votes {
 public:
  votes(MPI_Comm lane, int ranks, std::uint64_t count) : lane_(lane), ranks_(ranks), values_(count), requests_(count) {
    std::iota(values_.begin(), values_.end(), 0);
  }

  void serve(ping_log& log) {
    for (; started_ < log.count() && clock::now() >= log.due(started_); ++started_) {
      MPI_Iallreduce(MPI_IN_PLACE, &values_[started_], 1, MPI_UINT64_T, MPI_SUM, lane_, &requests_[started_]);
    }
    for (int finished = 1; finished != 0 && log.answered() < started_;) {
      MPI_Test(&requests_[log.answered()], &finished, MPI_STATUS_IGNORE);
      if (finished != 0) log.record(values_[log.answered()], ranks_);
    }
  }

 private:
  MPI_Comm lane_;
  int ranks_;
  std::uint64_t started_ = 0;
  std::vector<std::uint64_t> values_;
  std::vector<MPI_Request> requests_;
};

template <class Meanwhile>
void sum_in_bulk(std::span<float> values, std::size_t calls, Meanwhile meanwhile) {
  for (; calls > 0; --calls) {
    for (std::span<float> rest = values; !rest.empty(); rest = touch_slice(rest)) meanwhile();
    MPI_Request request{};
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), narrow(values.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int finished = 0; finished == 0; MPI_Test(&request, &finished, MPI_STATUS_IGNORE)) meanwhile();
  }
}

figures measure(place world, const trial& measured) {
  const second_world urgent;
  const auto data = collective_data::for_allreduce_in_place(measured, world.rank, world.size);
  data.prepare();
  MPI_Barrier(urgent.handle);
  const clock::time_point start = clock::now();
  sum_in_bulk(data.in(), 1, [] {});
  const background_load load(measured, slowest(seconds_since(start)));
  data.check();

  votes voting(urgent.handle, world.size, load.pings);
  ping_log log(load.pings);
  // Ranks leave the second barrier closer together than the first, and each starts its own schedule then.
  MPI_Barrier(urgent.handle);
  MPI_Barrier(urgent.handle);
  log.start();
  sum_in_bulk(data.in(), load.operations, [&] { voting.serve(log); });
  const clock::time_point end = clock::now();
  while (!log.done()) voting.serve(log);
  return log.summary(load.operations * measured.size, end);
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) {
  return bench::mpi::run(bench::urgent_allreduce_suite(), bench::mpi::measure, argc, argv);
}
