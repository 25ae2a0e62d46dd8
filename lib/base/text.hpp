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
  Number value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  return failure == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// For ASCII, whatever the locale.
std::string lower_case(std::string_view text);

/// The items of a comma-separated list, without the spaces around them.
std::vector<std::string> split_list(std::string_view list);

/// The one of `known` that `name` most resembles.
std::string nearest_of(const std::vector<std::string>& known, std::string_view name);

}  // namespace colane::detail
