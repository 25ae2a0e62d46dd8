#include "bench/common/data.hpp"
#include "bench/mpi/driver.hpp"

#include <vector>

namespace bench::mpi {
namespace {

figures one_way(const trial& measured, int peer, bool serves) {
  ball message(measured, serves);
  const int size = narrow(measured.size);
  figures result = time_batches(measured, 2, [&](std::size_t round_trips) {
    for (; round_trips > 0; --round_trips) {
      if (serves) MPI_Send(message.data().data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
      MPI_Recv(message.data().data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      message.arrived();
      if (!serves) MPI_Send(message.data().data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    }
  });
  message.check();
  return result;
}

figures stream(const trial& measured, int peer, bool sends) {
  traffic window = traffic::for_stream(measured, sends);
  const int size = narrow(measured.size);
  std::vector<MPI_Request> requests(window.flows.size());
  figures result = time_batches(measured, requests.size(), [&](std::size_t windows) {
    char acknowledgement = 0;
    for (; windows > 0; --windows) {
      MPI_Request* next = requests.data();
      if (sends) {
        for (flow& each : window.flows) MPI_Isend(each.next().data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, next++);
        MPI_Waitall(narrow(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
        MPI_Recv(&acknowledgement, 1, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      } else {
        for (flow& each : window.flows) MPI_Irecv(each.room().data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, next++);
        MPI_Waitall(narrow(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
        for (flow& each : window.flows) each.arrived();
        MPI_Send(&acknowledgement, 1, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
      }
    }
  });
  window.check();
  return result;
}

figures measure(place world, const trial& measured) {
  const int peer = partner_of(world.rank, world.size);
  if (peer < 0) return time_batches(measured, 1, [](std::size_t /*iterations*/) {});
  return (measured.name == "one_way" ? one_way : stream)(measured, peer, world.rank == 0);
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::p2p_suite(), bench::mpi::measure, argc, argv); }
