#include "bench/common/remote_data.hpp"
#include "bench/driver.hpp"

namespace bench {
namespace {

using window = colane::window<word>;

task<void> put_each(window target, int peer, remote_data& data, std::size_t count) {
  const colane::context access;
  const std::span<word> words = data.all();
  for (; count > 0; --count) {
    co_await access.put(target, peer, 0, words);
    co_await access.quiet();
  }
}

task<void> get_each(window source, int peer, remote_data& data, std::size_t count) {
  const colane::context access;
  const std::span<word> words = data.all();
  for (; count > 0; --count) co_await access.get(source, peer, 0, words);
}

template <bool Puts>
task<void> merge_groups(window target, int peer, remote_data& data, std::size_t groups) {
  const colane::context access;
  colane::request group;
  for (; groups > 0; --groups) {
    data.for_each_piece([&](std::size_t offset, std::span<word> piece) {
      if constexpr (Puts) {
        group.merge(access.put(target, peer, offset, piece));
      } else {
        group.merge(access.get(target, peer, offset, piece));
      }
    });
    co_await group;
  }
}

task<void> add_each(window target, int peer, remote_data& data, std::size_t count) {
  const colane::context access;
  for (; count > 0; --count) {
    const word before = co_await access.fetch_add(target, peer, 0, 1);
    data.counted(before);
  }
}

task<void> swap_each(window target, int peer, remote_data& data, std::size_t count) {
  const colane::context access;
  for (; count > 0; --count) {
    const word before = co_await access.compare_swap(target, peer, 0, data.count(), data.count() + 1);
    data.counted(before);
  }
}

task<void> add_groups(window target, int peer, remote_data& data, std::size_t groups) {
  const colane::context access;
  colane::request group;
  for (; groups > 0; --groups) {
    for (std::size_t i = 0; i < data.operations(); ++i) group.merge(access.fetch_add(target, peer, 0, 1));
    co_await group;
    data.counted_group();
  }
}

task<figures> measure(team world, const trial& measured) {
  remote_data data(measured);
  const int peer = world.size() - 1;
  const window target = co_await colane::make_window<word>(world, data.all().size());
  data.prepare(target.local());
  // In the order of `access_kind`.
  constexpr std::array steps{put_each,  get_each, add_each, swap_each, merge_groups<true>, merge_groups<false>,
                             add_groups};
  const repeater repeat = [&](std::size_t count) {
    return steps[static_cast<std::size_t>(data.kind())](target, peer, data, world.rank() == 0 ? count : 0);
  };
  figures result = co_await time_batches(world, measured, data.operations(), repeat);
  word count = data.count();
  co_await world.broadcast(count, 0);
  if (world.rank() == 0) data.check_origin();
  if (world.rank() == peer) data.check_target(target.local(), count);
  co_await target.close();
  co_return result;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::rma_suite(), bench::measure, argc, argv); }
