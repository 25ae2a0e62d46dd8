#include "bench/common/blocking_loops.hpp"
#include "bench/mpi/driver.hpp"

#include <memory>
#include <vector>

namespace bench::mpi {
namespace {

figures one_way(place world, const trial& measured, int peer) {
  const int size = narrow(measured.size);
  const auto send = [=](bytes data) { MPI_Send(data.data(), size, MPI_BYTE, peer, 0, MPI_COMM_WORLD); };
  if (measured.name == "recv_message") {
    std::unique_ptr<std::byte[]> held;
    return time_bounces(world, measured, send, [&](ball& message) {
      MPI_Message found{};
      MPI_Status status;
      int count = 0;
      MPI_Mprobe(peer, 0, MPI_COMM_WORLD, &found, &status);
      MPI_Get_count(&status, MPI_BYTE, &count);
      held = std::make_unique_for_overwrite<std::byte[]>(count);
      MPI_Mrecv(held.get(), count, MPI_BYTE, &found, MPI_STATUS_IGNORE);
      message.moved_to(bytes(held.get(), count));
    });
  }
  const int source = measured.name == "wildcard" ? MPI_ANY_SOURCE : peer;
  const int tag = measured.name == "wildcard" ? MPI_ANY_TAG : 0;
  return time_bounces(world, measured, send, [=](ball& message) {
    MPI_Recv(message.data().data(), size, MPI_BYTE, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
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
  return measured.name == "stream" ? stream(measured, peer, world.rank == 0) : one_way(world, measured, peer);
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::p2p_suite(), bench::mpi::measure, argc, argv); }
