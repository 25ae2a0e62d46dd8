#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace colane::detail {

/// The decimal number that is all of `text`, if it fits a `Number`.
template <class Number = int>
std::optional<Number> whole_number(std::string_view text) {
  const char* const end = text.data() + text.size();
  Number value = 0;
  const auto parsed = std::from_chars(text.data(), end, value);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional(value) : std::nullopt;
}

}  // namespace colane::detail
