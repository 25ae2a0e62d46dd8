#pragma once

#include <colane/verbs/adapter.hpp>
#include <colane/verbs/sizes.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace colane::verbs {

/// Registered memory for one message.
struct block {
  std::byte* memory = nullptr;
  std::uint32_t lkey = 0;
  std::uint32_t users = 0;
};

/// Blocks of one size, pinned a chunk at a time.
class block_pool {
 public:
  /// Throws if the first `count` blocks cannot be pinned.
  block_pool(adapter& device, std::size_t block_size, std::size_t count);

  /// A block with one user; null if none is free and no more can be pinned.
  block* take() noexcept {
    if (free_.empty() && !try_to_grow()) return nullptr;
    block* const taken = free_.back();
    free_.pop_back();
    taken->users = 1;
    return taken;
  }

  /// Takes one user from `used`, which may be null.
  void drop(block* used) noexcept {
    if (used != nullptr && --used->users == 0) free_.push_back(used);
  }

  [[nodiscard]] bool has_free() const noexcept { return !free_.empty(); }

 private:
  struct unmap {
    std::size_t size;
    void operator()(std::byte* memory) const noexcept;
  };

  struct chunk {
    std::unique_ptr<std::byte, unmap> memory;
    handle<ibv_mr> registration;
    std::vector<block> blocks;
  };

  void grow(std::size_t count);
  bool try_to_grow() noexcept;

  adapter& device_;
  std::size_t block_size_;
  std::size_t count_ = 0;
  std::vector<chunk> chunks_;
  std::vector<block*> free_;
  bool at_limit_ = false;
};

}  // namespace colane::verbs
