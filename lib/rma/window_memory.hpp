#pragma once

#include <colane/base/bytes.hpp>
#include <colane/link/shared_heap.hpp>

#include <cstddef>
#include <memory>

namespace colane::rma {

/// A region of the shared heap that holds one rank's part of a window, and nothing else but its sleep flag.
class window_memory {
 public:
  explicit window_memory(std::size_t size);
  window_memory(const window_memory&) = delete;
  window_memory& operator=(const window_memory&) = delete;
  ~window_memory();

  /// Throws `limit_exceeded`.
  static std::shared_ptr<window_memory> make(std::size_t size);
  /// The one that starts at `address`, if this process made it. Threads hold each other's, so that none goes early.
  static std::shared_ptr<window_memory> at(const std::byte* address);

  /// Where the word is that says that the owner sleeps in `wait_until`, after `size` bytes of elements.
  static constexpr std::size_t flag_offset(std::size_t size) { return detail::round_up(size, 2 * detail::cache_line); }
  static constexpr std::size_t extent(std::size_t size) { return flag_offset(size) + detail::cache_line; }

  [[nodiscard]] detail::bytes region() const noexcept { return region_.memory; }
  /// Another process may go on storing here, and there is no way to stop it: the region is never used again.
  void condemn() noexcept { condemned_ = true; }

 private:
  links::shared_heap::region region_;
  bool condemned_ = false;
};

}  // namespace colane::rma
