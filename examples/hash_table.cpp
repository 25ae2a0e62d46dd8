// A hash table that is spread over all ranks. Each rank inserts keys and looks up its neighbour's, and the rank that
// holds a slot takes no part in that.
#include <colane/colane.hpp>

#include <array>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <stdexcept>

namespace {

using word = std::uint64_t;

/// Open addressing over every rank's slots. A slot is a key and then its value, and the key 0 marks a free one.
class hash_table {
 public:
  static colane::task<hash_table> make(colane::team world, std::size_t slots_per_rank) {
    auto words = co_await colane::make_window<word>(world, 2 * slots_per_rank);
    co_return hash_table(words, slots_per_rank, world.size());
  }

  /// Other ranks see the value after `publish`.
  colane::task<void> insert(word key, word value) const {
    for (std::size_t probe = 0; probe < slots_; ++probe) {
      const slot at = slot_of(key, probe);
      const word owner = co_await access_.compare_swap(words_, at.rank, at.offset, 0, key);
      if (owner != 0 && owner != key) continue;
      co_await access_.put(words_, at.rank, at.offset + 1, value);
      co_return;
    }
    throw std::length_error("the table is full");
  }

  colane::task<std::optional<word>> find(word key) const {
    for (std::size_t probe = 0; probe < slots_; ++probe) {
      const slot at = slot_of(key, probe);
      std::array<word, 2> found{};
      co_await access_.get(words_, at.rank, at.offset, found);
      if (found[0] == key) co_return found[1];
      if (found[0] == 0) break;
    }
    co_return std::nullopt;
  }

  /// Collective. A barrier alone would not wait for the puts.
  colane::task<void> publish(colane::team world) const {
    co_await access_.quiet();
    co_await world.barrier();
  }

  colane::task<void> close() const { return words_.close(); }

 private:
  struct slot {
    int rank;
    std::size_t offset;
  };

  hash_table(colane::window<word> words, std::size_t slots_per_rank, int ranks)
      : words_(std::move(words)), slots_per_rank_(slots_per_rank), slots_(slots_per_rank * ranks) {}

  [[nodiscard]] slot slot_of(word key, std::size_t probe) const {
    const std::size_t index = ((key * 0x9E3779B97F4A7C15 >> 32) + probe) % slots_;
    return {static_cast<int>(index / slots_per_rank_), 2 * (index % slots_per_rank_)};
  }

  colane::window<word> words_;
  colane::context access_;
  std::size_t slots_per_rank_;
  std::size_t slots_;
};

constexpr word keys_per_rank = 1000;

word key_of(int rank, word number) { return rank * keys_per_rank + number + 1; }

colane::task<void> fill_and_search(colane::team world) {
  const hash_table table = co_await hash_table::make(world, 2 * keys_per_rank);

  // The inserts run side by side, so over a network their round trips overlap.
  colane::request inserts;
  for (word number = 0; number < keys_per_rank; ++number)
    inserts.merge(table.insert(key_of(world.rank(), number), number));
  co_await inserts;
  co_await table.publish(world);

  const int neighbour = (world.rank() + 1) % world.size();
  for (word number = 0; number < keys_per_rank; ++number) {
    const std::optional<word> value = co_await table.find(key_of(neighbour, number));
    if (value != number) throw std::runtime_error("a key was lost");
  }
  const std::optional<word> absent = co_await table.find(key_of(world.size(), 0));
  if (absent) throw std::runtime_error("a key was found that nobody inserted");

  co_await table.close();
  if (world.rank() == 0) std::printf("%d ranks inserted and found %d keys each\n", world.size(), int{keys_per_rank});
}

}  // namespace

int main() { return colane::run(fill_and_search); }
