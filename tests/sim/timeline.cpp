#include "tests/sim/timeline.hpp"

#include <algorithm>

namespace colane::sim {

void timeline::at(time_point when, std::function<void()> event) {
  entries_.push_back({std::max(when, now_), added_++, std::move(event)});
  std::push_heap(entries_.begin(), entries_.end());
}

bool timeline::advance() {
  if (entries_.empty()) return false;
  std::pop_heap(entries_.begin(), entries_.end());
  const entry next = std::move(entries_.back());
  entries_.pop_back();
  now_ = next.when;
  next.event();
  return true;
}

void timeline::require(bool kept, int rank, const char* contract) {
  if (!kept && violation_.empty()) violation_ = "rank " + std::to_string(rank) + " broke a contract: " + contract;
}

}  // namespace colane::sim
