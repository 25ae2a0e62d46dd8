#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace colane::detail {

using bytes = std::span<std::byte>;
using const_bytes = std::span<const std::byte>;

inline constexpr std::size_t cache_line = 64;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// Reads a `T` from memory of any alignment.
template <class T>
  requires std::is_trivially_copyable_v<T>
T load(const std::byte* from) noexcept {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

/// Writes `value` to memory of any alignment, and returns the address after it.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::byte* store(std::byte* to, const T& value) noexcept {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

template <class T>
const_bytes bytes_of_value(const T& value) noexcept {
  return std::as_bytes(std::span(&value, 1));
}

inline std::string_view as_text(const_bytes text) noexcept {
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

/// `memcpy` that accepts an empty span, and makes no call for a word or two.
inline void copy_bytes(std::byte* to, const_bytes from) noexcept {
  const std::size_t size = from.size();
  if (size >= 8 && size <= 16) {
    std::memcpy(to, from.data(), 8);
    std::memcpy(to + size - 8, from.data() + size - 8, 8);
  } else if (size != 0) {
    std::memcpy(to, from.data(), size);
  }
}

}  // namespace colane::detail
