#pragma once

#include <colane/base/bytes.hpp>
#include <colane/base/error.hpp>
#include <colane/core/buffer.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

namespace colane::coll {

/// Shared memory that a `loan` lends in place of data that peers cannot map.
struct stage {
  buffer<std::byte> memory;
  bool taken = false;
};

/// A rank's stages. They are few, so that its memory is bounded however many collectives are in flight.
class stage_pool {
 public:
  /// One of at least `size` bytes, until its `taken` is cleared; null if all are taken or shared memory is short.
  stage* take(std::size_t size) {
    const auto found = std::ranges::find(stages_, false, &stage::taken);
    if (found == stages_.end()) return nullptr;
    try {
      if (found->memory.size() < size) found->memory = buffer<std::byte>(std::bit_ceil(size));
    } catch (const error&) {
      return nullptr;
    }
    found->taken = true;
    return &*found;
  }

 private:
  std::array<stage, 4> stages_;
};

}  // namespace colane::coll
