#include "bench/common/remote_data.hpp"
#include "bench/mpi/driver.hpp"

namespace bench::mpi {
namespace {

void repeat(MPI_Win window, int peer, remote_data& data, std::size_t count) {
  const auto put = [=](std::size_t offset, std::span<word> piece) {
    const auto size = static_cast<int>(piece.size());
    MPI_Put(piece.data(), size, MPI_UINT64_T, peer, static_cast<MPI_Aint>(offset), size, MPI_UINT64_T, window);
  };
  const auto get = [=](std::size_t offset, std::span<word> piece) {
    const auto size = static_cast<int>(piece.size());
    MPI_Get(piece.data(), size, MPI_UINT64_T, peer, static_cast<MPI_Aint>(offset), size, MPI_UINT64_T, window);
  };
  // What is fetched needs only local completion.
  const auto each = [&](int (*complete)(int, MPI_Win), auto start) {
    for (; count > 0; --count) {
      start();
      complete(peer, window);
    }
  };
  const auto counting = [&](auto start) {
    for (word before = 0; count > 0; --count) {
      start(before);
      MPI_Win_flush_local(peer, window);
      data.counted(before);
    }
  };
  const std::span<word> words = data.all();
  const word one = 1;
  word expected = 0;
  word desired = 0;
  switch (data.kind()) {
    case access_kind::put: return each(MPI_Win_flush, [&] { put(0, words); });
    case access_kind::get: return each(MPI_Win_flush_local, [&] { get(0, words); });
    case access_kind::put_rate: return each(MPI_Win_flush, [&] { data.for_each_piece(put); });
    case access_kind::get_rate: return each(MPI_Win_flush_local, [&] { data.for_each_piece(get); });
    case access_kind::fetch_add:
      return counting([&](word& before) { MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, peer, 0, MPI_SUM, window); });
    case access_kind::compare_swap:
      return counting([&](word& before) {
        expected = data.count();
        desired = expected + 1;
        MPI_Compare_and_swap(&desired, &expected, &before, MPI_UINT64_T, peer, 0, window);
      });
    case access_kind::add_rate:
      return each(MPI_Win_flush, [&] {
        for (std::size_t i = 0; i < data.operations(); ++i) {
          MPI_Accumulate(&one, 1, MPI_UINT64_T, peer, 0, 1, MPI_UINT64_T, MPI_SUM, window);
        }
        data.counted_group();
      });
  }
}

figures measure(place world, const trial& measured) {
  remote_data data(measured);
  const int peer = world.size - 1;
  word* memory = nullptr;
  MPI_Win window{};
  const auto size = static_cast<MPI_Aint>(narrow(data.all().size()) * sizeof(word));
  MPI_Win_allocate(size, sizeof(word), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  const std::span local(memory, data.all().size());
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  data.prepare(local);
  MPI_Win_sync(window);
  figures result = time_batches(measured, data.operations(), [&](std::size_t count) {
    if (world.rank == 0) repeat(window, peer, data, count);
  });
  MPI_Win_flush_all(window);
  word count = data.count();
  MPI_Bcast(&count, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  MPI_Win_sync(window);
  if (world.rank == 0) data.check_origin();
  if (world.rank == peer) data.check_target(local, count);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return result;
}

}  // namespace
}  // namespace bench::mpi

int main(int argc, char** argv) { return bench::mpi::run(bench::rma_suite(), bench::mpi::measure, argc, argv); }
