#pragma once

#include <colane/base/bytes.hpp>
#include <colane/core/posted_receives.hpp>
#include <colane/core/receive.hpp>
#include <colane/core/unmatched_messages.hpp>

#include <cstdint>
#include <vector>

namespace colane::core {

class credit_ledger;
class endpoint;
class lane_end;

/// Brings receives and messages together, whichever comes first.
class matcher {
 public:
  explicit matcher(endpoint& home) noexcept : home_(home) {}

  /// A receive starts; its `key` is set.
  void post(receive_operation& receive);
  /// The message that a receive had matched was withdrawn.
  void repost(receive_operation& receive) noexcept;
  void cancel(receive_operation& receive) noexcept;

  void on_message(lane_end& from, const message_head& head, detail::const_bytes data) noexcept;
  void on_announcement(lane_end& from, const message_head& head, std::uint64_t transfer) noexcept;
  /// Returns whether a receive took the offer.
  bool on_offer(lane_end& from, const message_head& head, std::uint64_t transfer, bool overtakes) noexcept;
  /// Forgets a message, and gives its credit back.
  void discard(unmatched_message& message) noexcept;

  /// Discards the messages that can no longer be received.
  void discard_doomed() noexcept;
  /// Fails the receives that can no longer match.
  void fail_doomed() noexcept;

  /// While a ledger watches, it is told of every receive that begins or ceases to wait.
  void watch(credit_ledger& ledger) { watchers_.push_back(&ledger); }
  void unwatch(credit_ledger& ledger) noexcept { std::erase(watchers_, &ledger); }
  [[nodiscard]] std::vector<receive_operation*> waiting_receives() { return posted_.all(); }
  [[nodiscard]] std::vector<unmatched_message*> waiting_messages() { return unmatched_.all(); }

 private:
  /// Returns whether the receive has matched or failed.
  bool settle_at_once(receive_operation& receive) noexcept;
  receive_operation* claim(const envelope& arrived) noexcept;
  void unpost(receive_operation& receive) noexcept;
  void tell_watchers(const receive_operation& receive, int change) noexcept;
  void deliver(receive_operation& receive, const message_head& head, detail::const_bytes data) noexcept;
  unmatched_message* keep(lane_end& from, const message_head& head, detail::const_bytes data,
                          std::optional<std::uint64_t> transfer) noexcept;

  endpoint& home_;
  posted_receives posted_;
  unmatched_messages unmatched_;
  std::vector<credit_ledger*> watchers_;
};

}  // namespace colane::core
