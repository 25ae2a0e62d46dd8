// Both sides run one polling loop, which always serves pings before bulk. A ping never waits for an earlier answer.

#include "bench/common/data.hpp"
#include "bench/mpi/driver.hpp"

#include <cstdint>
#include <numeric>
#include <vector>

namespace bench::mpi {
namespace {

/// One side of a session of pings beside bulk. Request 0 receives pings, and each flow's request is its tag.
class session {
 public:
  session(traffic& bulk, MPI_Comm ping_lane, int peer, std::uint64_t pings)
      : bulk_(bulk),
        ping_lane_(ping_lane),
        peer_(peer),
        requests_(bulk.flows.size() + 1, MPI_REQUEST_NULL),
        payloads_(pings),
        ping_sends_(pings, MPI_REQUEST_NULL) {}

  /// Returns the bytes of bulk that it sent.
  std::size_t ping(ping_log& log) {
    std::iota(payloads_.begin(), payloads_.end(), 0);
    std::size_t sent = 0;
    std::size_t open = bulk_.flows.size();
    expect_ping();
    for (int tag = 1; tag < narrow(requests_.size()); ++tag) sent += send_bulk(tag);
    while (!log.done() || open > 0) {
      while (pings_sent_ < log.count() && clock::now() >= log.due(pings_sent_)) send_ping();
      const int tag = poll();
      if (tag == 0) {
        log.record(arrived_);
        if (!log.done()) expect_ping();
      } else if (tag > 0 && (!log.done() || !bulk_.flows[tag - 1].wrapped())) {
        sent += send_bulk(tag);
      } else if (tag > 0) {
        MPI_Send(nullptr, 0, MPI_BYTE, peer_, tag, MPI_COMM_WORLD);
        --open;
      }
    }
    MPI_Waitall(narrow(ping_sends_.size()), ping_sends_.data(), MPI_STATUSES_IGNORE);
    return sent;
  }

  void echo() {
    std::size_t open = bulk_.flows.size();
    expect_ping();
    for (int tag = 1; tag < narrow(requests_.size()); ++tag) expect_bulk(tag);
    while (pings_sent_ < payloads_.size() || open > 0) {
      const int tag = poll();
      if (tag == 0) {
        payloads_[pings_sent_] = arrived_;
        send_ping();
        if (pings_sent_ < payloads_.size()) expect_ping();
      } else if (tag > 0 && received_size() > 0) {
        bulk_.flows[tag - 1].arrived();
        expect_bulk(tag);
      } else if (tag > 0) {
        --open;
      }
    }
    MPI_Waitall(narrow(ping_sends_.size()), ping_sends_.data(), MPI_STATUSES_IGNORE);
  }

 private:
  /// The index of a request that has finished, or -1.
  int poll() {
    int finished = 0;
    // MPI_Testany makes no progress while some bulk request is ready, which would starve the ping.
    if (requests_[0] != MPI_REQUEST_NULL) MPI_Test(requests_.data(), &finished, MPI_STATUS_IGNORE);
    if (finished != 0) return 0;
    int index = MPI_UNDEFINED;
    MPI_Testany(narrow(requests_.size()), requests_.data(), &index, &finished, &status_);
    return index == MPI_UNDEFINED ? -1 : index;
  }

  int received_size() {
    int size = 0;
    MPI_Get_count(&status_, MPI_BYTE, &size);
    return size;
  }

  void expect_ping() { MPI_Irecv(&arrived_, 1, MPI_UINT64_T, peer_, 0, ping_lane_, requests_.data()); }

  void send_ping() {
    MPI_Isend(&payloads_[pings_sent_], 1, MPI_UINT64_T, peer_, 0, ping_lane_, &ping_sends_[pings_sent_]);
    ++pings_sent_;
  }

  void expect_bulk(int tag) {
    const bytes room = bulk_.flows[tag - 1].room();
    MPI_Irecv(room.data(), narrow(room.size()), MPI_BYTE, peer_, tag, MPI_COMM_WORLD, &requests_[tag]);
  }

  std::size_t send_bulk(int tag) {
    const bytes message = bulk_.flows[tag - 1].next();
    MPI_Isend(message.data(), narrow(message.size()), MPI_BYTE, peer_, tag, MPI_COMM_WORLD, &requests_[tag]);
    return message.size();
  }

  traffic& bulk_;
  MPI_Comm ping_lane_;
  int peer_;
  std::vector<MPI_Request> requests_;
  MPI_Status status_{};
  std::uint64_t arrived_ = 0;
  std::uint64_t pings_sent_ = 0;
  std::vector<std::uint64_t> payloads_;
  std::vector<MPI_Request> ping_sends_;
};

figures measure(place world, const trial& measured) {
  const second_world urgent;
  const int peer = partner_of(world.rank, world.size);
  if (peer < 0) return {};
  traffic bulk = traffic::for_lanes(measured, world.rank == 0);
  const auto meet = [&] {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, peer, 1, nullptr, 0, MPI_BYTE, peer, 1, urgent.handle, MPI_STATUS_IGNORE);
  };

  figures result;
  for (const std::uint64_t pings : {ping_log::warm_up, ping_log::count_in(measured.time_box)}) {
    session both(bulk, measured.name == "same_lane" ? MPI_COMM_WORLD : urgent.handle, peer, pings);
    ping_log log(pings);
    meet();
    if (world.rank == 0) {
      log.start();
      const std::size_t sent = both.ping(log);
      meet();
      result = log.summary(sent);
    } else {
      both.echo();
      meet();
    }
  }
  bulk.check();
  return result;
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::lanes_suite(), bench::mpi::measure, argc, argv); }
