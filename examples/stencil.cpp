// Heat spreads over a plate whose rows are dealt out in strips. In each step a rank sends its edge rows to its
// neighbours, and updates its inner rows while they travel. The result must equal a serial run, bit for bit.
#include <colane/colane.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

namespace {

constexpr std::size_t columns = 128;
constexpr std::size_t rows_per_rank = 16;
constexpr std::uint64_t steps = 50;

/// Some rows of the plate, numbered from 1, with one more above and below. The plate's rim stays cold.
class strip {
 public:
  strip(std::size_t first_row, std::size_t rows) : now_((rows + 2) * columns), next_(now_) {
    for (std::size_t number = 1; number <= rows; ++number) {
      for (std::size_t column = 1; column + 1 < columns; ++column) {
        row(number)[column] = static_cast<double>(((first_row + number) * 31 + column * 17) % 100);
      }
    }
  }

  std::span<double> row(std::size_t number) { return std::span(now_).subspan(number * columns, columns); }

  void relax(std::size_t first, std::size_t last) {
    for (std::size_t number = first; number <= last; ++number) {
      for (std::size_t at = number * columns + 1; at + 1 < (number + 1) * columns; ++at) {
        next_[at] = (now_[at - 1] + now_[at + 1] + now_[at - columns] + now_[at + columns]) / 4;
      }
    }
  }

  void end_step() { now_.swap(next_); }

 private:
  std::vector<double> now_;
  std::vector<double> next_;
};

enum side : std::uint8_t { above, below };

// A neighbour can be one step ahead, so odd and even steps have separate room.
std::size_t halo_offset(side from, std::uint64_t step) { return (step % 2 * 2 + from) * columns; }

colane::task<void> spread_heat(colane::team world) {
  const auto halos = co_await colane::make_window<double>(world, 4 * columns);
  const auto arrivals = co_await colane::make_window<std::uint64_t>(world, 2);
  const int upper = world.rank() > 0 ? world.rank() - 1 : colane::no_peer;
  const int lower = world.rank() + 1 < world.size() ? world.rank() + 1 : colane::no_peer;
  const std::size_t first_row = world.rank() * rows_per_rank;
  strip own(first_row, rows_per_rank);

  const colane::context access;
  colane::request edges;
  for (std::uint64_t step = 1; step <= steps; ++step) {
    const auto send = [&](int peer, side seen_from, std::span<double> row) {
      edges.merge(access.put_signal(halos, peer, halo_offset(seen_from, step), row, arrivals, seen_from, 1,
                                    colane::signal_op::add));
    };
    send(upper, below, own.row(1));
    send(lower, above, own.row(rows_per_rank));
    if (upper != colane::no_peer) edges.merge(arrivals.wait_until(above, std::greater_equal(), step));
    if (lower != colane::no_peer) edges.merge(arrivals.wait_until(below, std::greater_equal(), step));

    own.relax(2, rows_per_rank - 1);

    co_await edges;
    std::ranges::copy(halos.local().subspan(halo_offset(above, step), columns), own.row(0).begin());
    std::ranges::copy(halos.local().subspan(halo_offset(below, step), columns), own.row(rows_per_rank + 1).begin());
    own.relax(1, 1);
    own.relax(rows_per_rank, rows_per_rank);
    own.end_step();
  }
  co_await halos.close();
  co_await arrivals.close();

  const std::size_t all_rows = world.size() * rows_per_rank;
  strip whole(0, all_rows);
  for (std::uint64_t step = 1; step <= steps; ++step) {
    whole.relax(1, all_rows);
    whole.end_step();
  }
  bool same = true;
  for (std::size_t number = 1; number <= rows_per_rank; ++number) {
    same = same && std::ranges::equal(own.row(number), whole.row(first_row + number));
  }
  int wrong = same ? 0 : 1;
  co_await world.allreduce(wrong, colane::sum);
  if (wrong != 0) throw std::runtime_error("the result differs from a serial run");
  if (world.rank() == 0) std::printf("%d steps on %d ranks equal a serial run\n", int{steps}, world.size());
}

}  // namespace

int main() { return colane::run(spread_heat); }
