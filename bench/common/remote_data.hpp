#pragma once

#include "bench/common/data.hpp"
#include "bench/common/suite.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace bench {

using word = std::uint64_t;

enum class access_kind : std::uint8_t { put, get, fetch_add, compare_swap, put_rate, get_rate, add_rate };
inline constexpr std::array<std::string_view, 7> access_names{"put",      "get",      "fetch_add", "compare_swap",
                                                              "put_rate", "get_rate", "add_rate"};

/// The first rank's side of a one-sided case, and what must come of it. The window is as long as `all()`.
class remote_data {
 public:
  explicit remote_data(const trial& measured);

  [[nodiscard]] access_kind kind() const { return kind_; }
  /// How many accesses are completed together.
  [[nodiscard]] std::size_t operations() const { return operations_; }
  [[nodiscard]] std::span<word> all() const { return words_; }
  /// Calls `act(offset, piece)` for each of those accesses.
  template <class Act>
  void for_each_piece(Act act) const {
    const std::span<word> words = words_;
    const std::size_t length = words.size() / operations_;
    for (std::size_t offset = 0; offset < words.size(); offset += length) act(offset, words.subspan(offset, length));
  }

  /// What the target's counter holds.
  [[nodiscard]] word count() const { return count_; }
  void counted(word before) {
    if (before != count_++) wrong_data("counter", count_);
  }
  void counted_group() { count_ += operations_; }

  /// Fills whichever side is read.
  void prepare(std::span<word> window) const;
  /// These throw unless the side that was written holds what it should.
  void check_origin() const;
  void check_target(std::span<const word> window, word count) const;

 private:
  [[nodiscard]] bool puts() const { return kind_ == access_kind::put || kind_ == access_kind::put_rate; }
  [[nodiscard]] bool gets() const { return kind_ == access_kind::get || kind_ == access_kind::get_rate; }

  access_kind kind_;
  std::size_t operations_;
  block memory_;
  std::span<word> words_;
  word count_ = 0;
};

}  // namespace bench
