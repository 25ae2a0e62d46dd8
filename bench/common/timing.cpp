#include "bench/common/timing.hpp"

#include "bench/common/data.hpp"

#include <algorithm>
#include <cmath>

namespace bench {
namespace {

constexpr double batches_per_box = 10;
constexpr std::size_t fewest_batches = 3;
constexpr double greatest_growth = 8;
constexpr double fewest_bulk_operations = 2;

double to_seconds(clock::duration length) { return std::chrono::duration<double>(length).count(); }

double rate(std::size_t size, double seconds) { return static_cast<double>(size) / seconds / 1e9; }

/// By nearest rank.
double percentile(const std::vector<double>& sorted, std::size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

}  // namespace

batches::batches(const trial& measured) : size_(measured.size), time_box_(to_seconds(measured.time_box)) {}

bool batches::done() const { return spent_ >= time_box_ && seconds_per_iteration_.size() >= fewest_batches; }

void batches::record(double seconds) {
  if (!warm_) {
    warm_ = true;
    return;
  }
  const double growth = time_box_ / batches_per_box / seconds;
  const auto iterations = static_cast<double>(iterations_);
  if (growth > 2) {
    // Too short to count. If earlier batches of this length were not, they were disturbed or still cold.
    iterations_ = static_cast<std::size_t>(iterations * std::min(growth, greatest_growth));
    seconds_per_iteration_.clear();
    spent_ = 0;
    return;
  }
  seconds_per_iteration_.push_back(seconds / iterations);
  spent_ += seconds;
}

figures batches::summary(std::size_t operations_per_iteration) const {
  std::vector<double> sorted = seconds_per_iteration_;
  std::ranges::sort(sorted);
  const double seconds = percentile(sorted, 50) / static_cast<double>(operations_per_iteration);
  figures result{{"us", seconds * 1e6}};
  if (size_ > 0) result.push_back({"gb_per_s", rate(size_, seconds)});
  return result;
}

// Filling the vector first puts its pages in place.
ping_log::ping_log(std::uint64_t count) : count_(count), delays_(count) { delays_.clear(); }

void ping_log::record(std::uint64_t answer, int copies) {
  const std::uint64_t number = answered();
  delays_.push_back(clock::now() - due(number));
  if (answer != number * static_cast<std::uint64_t>(copies)) wrong_data("ping", number);
}

figures ping_log::summary(std::size_t delivered, clock::time_point end) const {
  std::vector<double> sorted;
  for (std::uint64_t number = 0; number < answered(); ++number) {
    if (number == 0 || delivered == 0 || due(number) < end) sorted.push_back(to_seconds(delays_[number]) * 1e6);
  }
  std::ranges::sort(sorted);
  figures result{{"p50_us", percentile(sorted, 50)},
                 {"p90_us", percentile(sorted, 90)},
                 {"p99_us", percentile(sorted, 99)},
                 {"max_us", sorted.back()}};
  if (delivered > 0) result.push_back({"bulk_gb_per_s", rate(delivered, to_seconds(end - start_))});
  return result;
}

background_load::background_load(const trial& measured, double seconds_each)
    : pings(ping_log::count_in(measured.time_box)) {
  if (measured.size == 0) return;
  const double count = std::max(fewest_bulk_operations, std::ceil(to_seconds(measured.time_box) / seconds_each));
  operations = static_cast<std::size_t>(count);
  const std::chrono::duration<double> length(count * seconds_each);
  pings = ping_log::count_in(std::chrono::duration_cast<clock::duration>(length));
}

}  // namespace bench
