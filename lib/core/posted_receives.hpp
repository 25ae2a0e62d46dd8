#pragma once

#include <colane/core/envelope_index.hpp>
#include <colane/core/receive.hpp>
#include <colane/core/recent_list.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace colane::core {

/// The receives that wait for a message, in the order in which they started. Each one's `key` is its pattern.
class posted_receives {
 public:
  void add(receive_operation& receive) {
    receive.order = next_order();
    recent_.push(receive);
    if (recent_.oldest_belongs_in_index()) [[unlikely]]
      index_oldest();
  }

  [[nodiscard]] std::size_t size() const noexcept { return recent_.size() + index_.size(); }
  std::uint64_t next_order() noexcept { return ++started_; }

  /// Puts a receive that was removed back in its place.
  void restore(receive_operation& receive);

  void remove(receive_operation& receive) noexcept {
    if (!receive.linked()) [[unlikely]] {
      index_.remove(receive);
      --indexed_with_[receive.key.wildcards];
    } else {
      recent_.remove(receive);
    }
  }

  /// The earliest receive that matches, or null.
  [[gnu::always_inline]] receive_operation* find(const envelope& arrived) noexcept {
    if (!index_.empty()) {
      if (receive_operation* const old = find_indexed(arrived)) return old;
    }
    return recent_.find([&](const receive_operation& receive) { return receive.key.matches(arrived); });
  }

  [[nodiscard]] std::vector<receive_operation*> all();

 private:
  void index(receive_operation& receive);
  void index_oldest();
  receive_operation* find_indexed(const envelope& arrived) noexcept;

  recent_list<receive_operation> recent_;
  envelope_index index_;                       // all older than the recent ones
  std::array<std::size_t, 8> indexed_with_{};  // by set of wildcards
  std::uint64_t started_ = 0;
};

}  // namespace colane::core
