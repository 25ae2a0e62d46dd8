#pragma once

#include <colane/base/error.hpp>
#include <colane/core/burst.hpp>
#include <colane/core/envelope.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace colane::core {

class endpoint;

/// An ordered set of ranks with a matching space of its own. Handles count references to it.
class group {
 public:
  /// `members` are world ranks, and include this rank; empty means the whole world. The group starts closed.
  group(endpoint& home, std::vector<int> members);
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  virtual ~group();

  /// Begins to match under `key`. Messages and revocations that came early take effect.
  void open(group_key key);
  /// Drops unmatched messages, and those still to come. Nothing may be pending. The group may be opened again.
  void close() noexcept;

  [[nodiscard]] endpoint& home() const noexcept { return *home_; }
  [[nodiscard]] group_key key() const noexcept { return key_; }
  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }
  [[nodiscard]] bool has_rank(int rank) const noexcept {
    return static_cast<unsigned>(rank) < static_cast<unsigned>(size_);
  }
  /// Throws `invalid_argument` unless `has_rank(rank)`; `role` is what the rank was given as, such as "root".
  void check_rank(int rank, const char* role) const {
    if (!has_rank(rank)) [[unlikely]]
      reject_rank(rank, role);
  }
  [[nodiscard]] int world_rank(int rank) const noexcept {
    return members_.empty() ? rank : members_[static_cast<std::size_t>(rank)];
  }
  /// The inverse of `world_rank`; `no_peer` for a stranger.
  [[nodiscard]] int rank_of(int world_rank) const noexcept;
  [[nodiscard]] std::vector<int> world_ranks() const;
  /// As given to the constructor.
  [[nodiscard]] const std::vector<int>& listed_members() const noexcept { return members_; }

  /// Fails all that is pending on the group before its commit point, and all that starts later, on every member: with
  /// `cause` if that is `peer_failed`, else with `revoked` quoting it. Local and bounded; only the first call counts.
  /// It may finish operations, so it is not for use inside `waiter::finished`.
  void revoke(const error& cause) noexcept;
  /// What operations fail with once the group is revoked, else null.
  [[nodiscard]] const std::exception_ptr& revocation() const noexcept { return revocation_; }
  /// The `peer_failed` of the first member that died, else null. It fails collective traffic and `any_source`.
  [[nodiscard]] const std::exception_ptr& first_death() const noexcept { return first_death_; }

  /// Whether there are other members, and all have finished.
  [[nodiscard]] bool deserted() const noexcept { return size_ > 1 && members_closed_ == size_ - 1; }

  burst& sending() noexcept { return burst_; }

  /// A collective call in words, for a `mismatch`.
  [[nodiscard]] virtual std::string describe(const signature& call) const;

 protected:
  /// The last handle has gone.
  virtual void released() noexcept { delete this; }

 private:
  friend class group_ref;
  friend class group_table;

  [[noreturn]] void reject_rank(int rank, const char* role) const;

  burst burst_;
  endpoint* home_;
  group_key key_ = 0;
  std::size_t references_ = 0;
  std::exception_ptr revocation_;
  std::exception_ptr first_death_;
  int rank_ = 0;
  int size_;
  int members_closed_ = 0;
  bool open_ = false;
  std::vector<int> members_;
  std::vector<int> ranks_by_world_rank_;
};

/// A counted handle to a group, for its rank's thread only.
class group_ref {
 public:
  group_ref(group& held) noexcept : group_ref(held, true) {}  // NOLINT(*-explicit-*)
  /// For an operation. The world outlives all of those, and counting would be a fifth of a small receive's time.
  static group_ref for_operation(group& held) noexcept { return {held, held.key() != 0}; }
  group_ref(const group_ref& other) noexcept : group_ref(*other, other.counted_) {}
  group_ref(group_ref&& other) noexcept : group_(other.group_), counted_(std::exchange(other.counted_, false)) {}
  group_ref& operator=(group_ref other) noexcept {
    std::swap(group_, other.group_);
    std::swap(counted_, other.counted_);
    return *this;
  }
  ~group_ref() {
    if (counted_ && --group_->references_ == 0) [[unlikely]]
      group_->released();
  }

  group& operator*() const noexcept { return *group_; }
  group* operator->() const noexcept { return group_; }

 private:
  group_ref(group& held, bool counted) noexcept : group_(&held), counted_(counted) {
    if (counted) ++held.references_;
  }

  group* group_;
  bool counted_;
};

}  // namespace colane::core
