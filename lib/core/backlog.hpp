#pragma once

#include <colane/base/intrusive_list.hpp>
#include <colane/core/send.hpp>
#include <colane/core/wire.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace colane::core {

/// The sends of one lane that wait for credit, and what their receiver says that it wants.
class backlog {
 public:
  struct candidate {
    send_operation* send = nullptr;
    bool overtakes = false;
  };

  /// The sends of an account, in the order in which they started.
  detail::intrusive_list<send_operation>& waiting(std::size_t account) noexcept { return waiting_[account]; }

  void add(send_operation& send);
  void remove(send_operation& send) noexcept;
  void on_want(const wire::want_change& change);
  [[nodiscard]] std::size_t wanted_patterns() const noexcept { return wanted_.size(); }

  /// A send that a waiting receive would take, if any. Patterns take turns.
  candidate next_offer() noexcept;

 private:
  static std::array<wire::pattern, 2> patterns_of(const send_operation& send) noexcept;
  [[nodiscard]] send_operation* earliest(const wire::pattern& pattern) const noexcept;

  std::array<detail::intrusive_list<send_operation>, wire::accounts> waiting_;
  std::map<std::pair<wire::pattern, std::uint64_t>, send_operation*> by_pattern_;
  std::map<wire::pattern, std::int64_t> wanted_;
  std::set<wire::pattern> promising_;  // holds at least the wanted patterns that a send matches
  wire::pattern last_offered_;
};

}  // namespace colane::core
