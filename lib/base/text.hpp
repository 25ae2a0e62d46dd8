#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace colane::detail {

/// The decimal number that is all of `text`, if it fits a `Number`.
template <class Number = int>
std::optional<Number> whole_number(std::string_view text) {
  const char* const end = text.data() + text.size();
  Number value = 0;
  const auto parsed = std::from_chars(text.data(), end, value);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional(value) : std::nullopt;
}

/// For ASCII, whatever the locale.
std::string lower_case(std::string_view text);

/// The items of a comma-separated list, without the spaces around them.
std::vector<std::string> split_list(std::string_view list);

/// The one of `known` that `name` most resembles.
std::string nearest_of(const std::vector<std::string>& known, std::string_view name);

}  // namespace colane::detail
