#pragma once

#include <colane/core/envelope.hpp>
#include <colane/core/tally.hpp>
#include <colane/core/wire.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

namespace colane::core {

class lane_end;

/// The receiver's side of flow control on one lane.
///
/// No message costs more than a quarter of the credit, and credit goes back by the quarter. So a sender can be stuck
/// only while unmatched messages hold over half, and just then the ledger keeps it told of the receives that wait.
class credit_ledger {
 public:
  credit_ledger(lane_end& lane, std::size_t credit) noexcept : lane_(lane), credit_(credit) {}
  credit_ledger(const credit_ledger&) = delete;
  credit_ledger& operator=(const credit_ledger&) = delete;
  ~credit_ledger();

  /// A message no longer uses its credit.
  void repay(space_id space, std::size_t data_size) noexcept {
    account& repaid = accounts_[wire::account_of(space)];
    repaid.owed += wire::cost_of(data_size);
    if (repaid.owed >= credit_ / 4) [[unlikely]]
      pump();
  }
  /// A message stays unmatched. Breaks the link, and returns false, if the sender had no credit for it.
  bool hold(space_id space, std::size_t data_size) noexcept;
  /// Ends a `hold`, and repays.
  void release(space_id space, std::size_t data_size) noexcept;

  void on_receive_change(const envelope& pattern, int change) noexcept;
  void decline(std::uint64_t transfer) noexcept;
  /// Sends what the sender has yet to hear.
  void pump() noexcept;

  tally arrived;  ///< Whole messages. It lies beside the accounts, since every arrival writes both.

 private:
  struct account {
    std::size_t held = 0;
    std::size_t owed = 0;
    bool advertising = false;
  };

  void advertise(account& changed, bool on) noexcept;
  void note(const envelope& pattern, int change) noexcept;
  [[nodiscard]] bool watching() const noexcept { return accounts_[0].advertising || accounts_[1].advertising; }

  lane_end& lane_;
  std::size_t credit_;
  std::array<account, wire::accounts> accounts_{};
  // Kept as state rather than as frames, so that it stays bounded while the peer does not read.
  std::map<wire::pattern, std::int64_t> unsent_wants_;
  std::optional<std::uint64_t> unsent_decline_;
};

}  // namespace colane::core
