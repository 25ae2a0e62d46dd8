#pragma once

#include <string_view>

namespace colane::detail {

/// Writes "colane: TEXT" to standard error as one line, whole even when several ranks write at once.
void log(std::string_view text) noexcept;

}  // namespace colane::detail
