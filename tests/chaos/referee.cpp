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

referee::recovery_call& referee::propose(std::uint64_t tag, std::vector<int> members, int rank, bool flag) {
  recovery_call& call = calls_[{tag, std::move(members)}];
  call.flags[rank] = flag;
  for (const auto& broken : aborts_) {
    if (broken.first == rank) call.aborted_before.push_back(broken);
  }
  return call;
}

void referee::answer(recovery_call& call, int rank, std::vector<int> given) {
  call.answers[rank] = std::move(given);
  call.partitioned = partitioned_;
}

void referee::leave_out(int rank, const error& why) {
  note(rank, "left out", why.what());
  require(why == errc::peer_failed && is_party_to_an_abort(rank), rank, "only an abort leaves a living member out");
  left_out_.insert(rank);
}

bool referee::is_party_to_an_abort(int rank) const {
  return std::ranges::any_of(aborts_, [rank](auto ends) { return ends.first == rank || ends.second == rank; });
}

bool referee::may_be_lost(int rank, int observer) const {
  return job_.killed(rank) || job_.parted(rank, observer) || is_party_to_an_abort(rank);
}

void referee::judge(const recovery_call& call) {
  const bool all_true = std::ranges::all_of(call.flags, [](auto given) { return given.second; });
  for (const auto& [rank, answer] : call.answers) {
    if (call.shrinks) {
      require(std::ranges::is_sorted(answer), rank, "shrink keeps the order");
      for (const int member : answer) require(call.flags.contains(member), rank, "shrink drops who died before it");
    } else {
      require(answer[0] == 1 || !all_true, rank, "agree is false only if a flag was");
      require(answer[0] == 0 || call.flags.at(rank), rank, "agree counts every survivor's flag");
    }
    // The promise needs one survivor that has its links to all the others.
    if (!survives(rank) || is_party_to_an_abort(rank)) continue;
    const auto goes_on = [&, witness = rank](int other) {
      return call.answers.contains(other) && survives(other) && !(call.partitioned && job_.parted(witness, other));
    };
    for (const auto& [other, theirs] : call.answers) {
      require(!goes_on(other) || answer == theirs, rank, "survivors get the same answer from agree and shrink");
    }
    for (const auto& [one, other] : call.aborted_before) {
      require(!goes_on(one) || !goes_on(other), rank, "one end of a broken link is left out");
    }
  }
}

}  // namespace colane::chaos
