#include <colane/core/endpoint.hpp>
#include <colane/core/group.hpp>
#include <colane/core/group_table.hpp>
#include <colane/core/message.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace colane::core {

group::group(endpoint& home, std::vector<int> members)
    : home_(&home),
      size_(members.empty() ? home.size() : static_cast<int>(members.size())),
      members_(std::move(members)),
      ranks_by_world_rank_(members_.size()) {
  std::iota(ranks_by_world_rank_.begin(), ranks_by_world_rank_.end(), 0);
  std::sort(ranks_by_world_rank_.begin(), ranks_by_world_rank_.end(),
            [&](int a, int b) { return world_rank(a) < world_rank(b); });
  rank_ = rank_of(home.rank());
}

group::~group() { close(); }

void group::open(group_key key) {
  key_ = key;
  open_ = true;
  home_->groups().open(*this);
}

void group::close() noexcept {
  if (std::exchange(open_, false)) home_->groups().close(*this);
}

[[gnu::noinline]] int group::rank_of(int world_rank) const noexcept {
  if (members_.empty()) return has_rank(world_rank) ? world_rank : no_peer;
  const auto found = std::partition_point(ranks_by_world_rank_.begin(), ranks_by_world_rank_.end(),
                                          [&](int rank) { return this->world_rank(rank) < world_rank; });
  return found != ranks_by_world_rank_.end() && this->world_rank(*found) == world_rank ? *found : no_peer;
}

std::vector<int> group::world_ranks() const {
  if (!members_.empty()) return members_;
  std::vector<int> all(static_cast<std::size_t>(size_));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void group::revoke(const error& cause) noexcept { home_->groups().revoke(*this, cause); }

std::string group::describe(const signature& call) const {
  return fmt::format("collective {:#x} with count {}", call.call, call.count);
}

[[gnu::noinline]] void group::reject_rank(int rank, const char* role) const {
  if (rank == any_source) throw error(errc::invalid_argument, fmt::format("the {} cannot be any_source (-1)", role));
  throw error(errc::invalid_argument,
              fmt::format("{} {} is not a rank of this team, whose ranks are 0 to {}", role, rank, size_ - 1));
}

}  // namespace colane::core
