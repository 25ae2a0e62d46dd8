#pragma once

#include "bench/common/suite.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

inline double seconds_since(clock::time_point start) {
  return std::chrono::duration<double>(clock::now() - start).count();
}

/// Fills a time box with batches of iterations. Ranks that record the same times make the same choices.
class batches {
 public:
  explicit batches(const trial& measured);

  [[nodiscard]] bool done() const;
  /// How many iterations the next batch has.
  [[nodiscard]] std::size_t iterations() const { return iterations_; }
  /// Takes the time of that batch on the slowest rank.
  void record(double seconds);
  /// The median batch, as time and rate per operation.
  [[nodiscard]] figures summary(std::size_t operations_per_iteration) const;

 private:
  std::size_t size_;
  double time_box_;
  double spent_ = 0;
  std::size_t iterations_ = 1;
  bool warm_ = false;
  std::vector<double> seconds_per_iteration_;
};

/// Pings that fall due at fixed times from `start` on. A late one is timed from when it was due, so no stall is hidden.
class ping_log {
 public:
  static constexpr std::chrono::microseconds period{200};
  static constexpr std::uint64_t warm_up = 25;

  static std::uint64_t count_in(clock::duration length) { return length / period + 1; }

  explicit ping_log(std::uint64_t count);

  void start() { start_ = clock::now(); }
  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t answered() const { return delays_.size(); }
  [[nodiscard]] bool done() const { return answered() == count_; }
  [[nodiscard]] clock::time_point due(std::uint64_t number) const {
    return start_ + period * static_cast<std::int64_t>(number + 1);
  }

  /// The next ping has been answered. Its payload was its number, and `answer` must be the sum of `copies` of that.
  void record(std::uint64_t answer, int copies = 1);
  /// The percentiles. If bulk bytes were `delivered` until `end`: their rate, and only the pings due by then.
  [[nodiscard]] figures summary(std::size_t delivered, clock::time_point end = clock::now()) const;

 private:
  std::uint64_t count_;
  std::vector<clock::duration> delays_;
  clock::time_point start_;
};

/// Enough bulk operations to fill a time box, and enough pings to last as long.
struct background_load {
  /// `seconds_each` comes from a first, cold operation, so the pings tend to outlast the load.
  background_load(const trial& measured, double seconds_each);

  std::size_t operations = 0;
  std::uint64_t pings;
};

}  // namespace bench
