#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace colane::chaos {

/// How often each kind of thing has happened.
using tally = std::map<std::string, std::uint64_t>;

/// Runs the random job of `seed`, and adds to `seen`. Gives what went wrong and how to replay it, or nothing.
std::string play(std::uint64_t seed, tally& seen);

/// What a job has cost by the end of its first allreduce, of 8 bytes.
struct cost {
  std::uint64_t links_at_start = 0;  ///< Before the allreduce.
  std::uint64_t links = 0;
  std::uint64_t most_links = 0;  ///< Of one rank.
  std::uint64_t frames = 0;
  std::uint64_t hops = 0;          ///< The time of a second allreduce, in link delays.
  std::size_t bytes_per_rank = 0;  ///< On the heap, the simulator's own included.
};

/// Simulates a job whose hosts are alike, with two sockets each. Throws if a sum is wrong.
cost measure(int ranks, int hosts);

}  // namespace colane::chaos
