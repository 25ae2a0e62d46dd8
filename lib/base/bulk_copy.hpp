#pragma once

#include <colane/base/bytes.hpp>

#include <cstddef>

namespace colane::detail {

/// A transfer of this size would only push itself out of the cache.
inline constexpr std::size_t uncached_transfer = std::size_t{24} << 20;

/// Copies with stores that bypass the cache, where the processor has them.
void copy_uncached(std::byte* to, const_bytes from) noexcept;

/// Copies one piece of a transfer of `total` bytes to its final place.
inline void copy_piece(std::byte* to, const_bytes piece, std::size_t total) noexcept {
  if (total < uncached_transfer) [[likely]] {
    copy_bytes(to, piece);
  } else {
    copy_uncached(to, piece);
  }
}

}  // namespace colane::detail
