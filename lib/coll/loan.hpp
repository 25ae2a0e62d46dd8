#pragma once

#include <colane/coll/transfer.hpp>
#include <colane/link/link.hpp>
#include <colane/sched/timer_heap.hpp>

#include <cstdint>
#include <utility>

namespace colane::coll {

enum class lending : std::uint64_t { nothing, data, stage };

/// What lets one peer reach a collective's `in` and `out`, or the stage that stands for both. Its size is a multiple of
/// every kernel's element.
struct loan_terms {
  links::remote_key in;
  links::remote_key out;
  links::remote_key permit;
  lending what = lending::nothing;
  std::uint64_t unused = 0;
};

/// Keeps a collective from ending while peers on this host may touch its data.
///
/// A borrower reads the lender's *permit* after each `map`, and goes on only if it is still valid. To take its data
/// back without their help, the lender withdraws the permit and then waits until it has seen each peer outside a
/// `map`. One permit serves all loans of a team, because whatever ends one early has revoked the team.
class loan final : public transfer, private detail::timer {
 public:
  loan(execution& run, std::uint32_t& count);

  /// Lends this rank's data to every other member, or else a stage of `stage_size` bytes. Null if neither can be done.
  static loan* begin(execution& run, std::size_t stage_size);
  /// Empty if the data itself is lent.
  [[nodiscard]] bytes staging() const noexcept { return stage_ != nullptr ? bytes(stage_->memory) : bytes(); }
  /// Only right after `begin`.
  [[nodiscard]] loan_terms terms_for(int peer) const;

  /// The borrowers are done.
  void repaid() noexcept;
  void recall() noexcept;

  static detail::progress start() noexcept { return detail::progress::pending; }
  void cancel() noexcept override {}
  void finished(detail::progress /*outcome*/, detail::urgency /*when*/) noexcept override {}

 private:
  void expired() noexcept override;

  execution& lender_;
  permit* permit_;
  stage* stage_ = nullptr;
  int members_seen_ = 0;
};

/// Maps a piece of what a peer has lent, for reading. It must not last beyond the present step.
class borrowed {
 public:
  borrowed(execution& run, int peer, const loan_terms& terms, links::remote_key data, extent piece) noexcept;
  borrowed(const borrowed&) = delete;
  borrowed& operator=(const borrowed&) = delete;
  ~borrowed();

  /// Null if the loan was recalled or the link has broken.
  [[nodiscard]] const std::byte* data() const noexcept { return data_; }
  /// Ends the reading. If it returns false, the peer may have taken its data back, and what was read must not be used.
  [[nodiscard]] bool give_back() noexcept;

  /// Copies `source` to `target` in what a peer has lent, and returns whether it could. `total` is `link::write`'s.
  [[nodiscard]] static bool write(execution& run, int peer, const loan_terms& terms, links::remote_key target,
                                  const_bytes source, std::size_t total) noexcept;

 private:
  /// Maps only the permit.
  borrowed(execution& run, int peer, const loan_terms& terms) noexcept;

  links::link* link_;
  int maps_ = 0;
  bool permitted_ = false;
  const std::byte* data_ = nullptr;
};

}  // namespace colane::coll
