#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

namespace bench {

/// Pins this thread to the `nth` core of those that it may use, if it has that many.
void pin_to_nth_core(int nth);

/// Times a cache line's way between the cores of two threads. A virtual machine's cores move, and every figure moves
/// with this one.
class crossing_probe {
 public:
  using counter = std::atomic<std::uint64_t>;

  /// Measures nothing.
  crossing_probe() = default;
  /// `side` is 0 in one thread and 1 in the other. The counter starts at zero.
  crossing_probe(std::shared_ptr<counter> turn, int side) : turn_(std::move(turn)), mine_(side) {}
  /// For two ranks of a host that are given the same file of zeros. For any others it measures nothing.
  static crossing_probe through_file(const std::string& path, int rank, int ranks);

  /// In nanoseconds, or 0. Both sides call it equally often.
  double measure();

 private:
  std::shared_ptr<counter> turn_;
  std::uint64_t mine_ = 0;
};

}  // namespace bench
