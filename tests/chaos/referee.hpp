#pragma once

#include <colane/core/buffer.hpp>

#include "tests/chaos/chaos.hpp"
#include "tests/sim/cluster.hpp"

#include <deque>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace colane::chaos {

using word = std::uint32_t;

/// Sees all ranks of a run at once, and keeps the first broken promise. It ignores what a killed rank says, since that
/// runs on only to be unwound.
class referee {
 public:
  referee(const sim::cluster& job, tally& seen) : job_(job), seen_(seen) {}

  void require(bool kept, int rank, const char* promise);
  /// Counts `what`, and writes it in the journal that a failure prints.
  void note(int rank, const std::string& what, const std::string& detail = {});

  /// Memory that stays allocated until the run is judged.
  std::span<word> allocate(std::size_t count, bool shared);
  /// Its operation has ended: a later read yields poison, and a later write spoils it.
  void retire(int rank, std::span<word> memory);

  /// `rank` calls the agree or shrink numbered `call`.
  void propose(std::uint64_t call, int rank, bool flag) { calls_[call].flags[rank] = flag; }
  void agreed(std::uint64_t call, int rank, bool answer) { calls_[call].answers[rank] = answer; }
  void shrunk(std::uint64_t call, int rank, std::vector<int> members) { calls_[call].teams[rank] = std::move(members); }

  /// Numbers that the ranks of the activity `tag` pool.
  std::set<std::uint64_t>& pool(std::uint64_t tag) { return pools_[tag]; }

  /// After the run: the first broken promise, or nothing.
  std::string verdict();
  [[nodiscard]] const std::string& journal() const { return journal_; }

 private:
  struct recovery_call {
    std::map<int, bool> flags;
    std::map<int, bool> answers;
    std::map<int, std::vector<int>> teams;
  };

  void judge(const recovery_call& call);

  const sim::cluster& job_;
  tally& seen_;
  std::string broken_;
  std::string journal_;
  std::deque<std::vector<word>> plain_;
  std::deque<buffer<word>> shared_;
  std::vector<std::pair<int, std::span<word>>> retired_;
  std::map<std::uint64_t, recovery_call> calls_;
  std::map<std::uint64_t, std::set<std::uint64_t>> pools_;
};

}  // namespace colane::chaos
