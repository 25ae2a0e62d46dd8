#include "tests/chaos/referee.hpp"

#include <algorithm>

namespace colane::chaos {
namespace {

constexpr word poison = 0xdeadf00d;

}  // namespace

void referee::require(bool kept, int rank, const char* promise) {
  if (kept || job_.killed(rank)) return;
  note(rank, "BROKEN", promise);
  if (broken_.empty()) broken_ = "broken on rank " + std::to_string(rank) + ": " + promise;
}

void referee::note(int rank, const std::string& what, const std::string& detail) {
  if (job_.killed(rank)) return;
  ++seen_[what];
  journal_ += std::to_string(job_.elapsed().count()) + " ns, rank " + std::to_string(rank) + ": " + what;
  journal_ += " " + detail + "\n";
}

std::span<word> referee::allocate(std::size_t count, bool shared) {
  return shared ? std::span<word>(shared_.emplace_back(count)) : std::span<word>(plain_.emplace_back(count));
}

void referee::retire(int rank, std::span<word> memory) {
  std::fill(memory.begin(), memory.end(), poison);
  retired_.emplace_back(rank, memory);
}

std::string referee::verdict() {
  for (const auto& [rank, memory] : retired_) {
    const auto intact = static_cast<std::size_t>(std::count(memory.begin(), memory.end(), poison));
    require(intact == memory.size(), rank, "no buffer is written after its operation has ended");
  }
  for (const auto& [number, call] : calls_) judge(call);
  return broken_;
}

void referee::judge(const recovery_call& call) {
  const bool all_true = std::all_of(call.flags.begin(), call.flags.end(), [](auto given) { return given.second; });
  for (const auto& [rank, answer] : call.answers) {
    require(answer || !all_true, rank, "agree is false only if a flag was");
    require(!answer || call.flags.at(rank), rank, "agree counts every survivor's flag");
    for (const auto& [other, theirs] : call.answers) {
      require(job_.killed(other) || answer == theirs, rank, "survivors get the same answer from agree");
    }
  }
  for (const auto& [rank, members] : call.teams) {
    require(std::is_sorted(members.begin(), members.end()), rank, "shrink keeps the order");
    for (const int member : members) require(call.flags.contains(member), rank, "shrink drops who died before it");
    for (const auto& [other, theirs] : call.teams) {
      require(job_.killed(other) || members == theirs, rank, "survivors get the same team from shrink");
    }
  }
}

}  // namespace colane::chaos
