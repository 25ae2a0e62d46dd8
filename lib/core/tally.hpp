#pragma once

#include <cstddef>
#include <cstdint>

namespace colane::core {

/// Counts messages and their payload.
struct tally {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;

  void add(std::size_t size) noexcept {
    ++messages;
    bytes += size;
  }
};

/// One account of a sender's credit. The tally lies beside it, since every send writes both.
struct send_account {
  std::size_t credit = 0;
  tally sent;
};

}  // namespace colane::core
