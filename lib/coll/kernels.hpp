#pragma once

#include <colane/base/bytes.hpp>
#include <colane/coll/reductions.hpp>

#include <array>
#include <cstddef>

namespace colane::coll {

/// The kernels of the built-in operators for one instruction set. All sets give the same bits: nothing is fused, and
/// every NaN that comes out is the plain quiet one.
struct kernel_table {
  static constexpr auto ops = static_cast<std::size_t>(reduce_op::minloc);
  static constexpr auto types = static_cast<std::size_t>(element_type::other);

  /// Null unless `supports(op, type)`. That of `avg` adds.
  [[nodiscard]] kernel find(reduce_op op, element_type type) const noexcept {
    return entries[static_cast<std::size_t>(type)][static_cast<std::size_t>(op)];
  }
  /// Divides every element of `data` by `divisor`.
  void divide(element_type type, detail::bytes data, int divisor) const noexcept {
    dividers[static_cast<std::size_t>(type)](data.data(), data.size(), divisor);
  }

  std::array<std::array<kernel, ops>, types> entries;
  std::array<void (*)(std::byte* data, std::size_t size, int divisor), types> dividers;
};

/// The table for this processor.
const kernel_table& best_kernels() noexcept;

}  // namespace colane::coll
