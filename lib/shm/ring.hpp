#pragma once

#include <colane/base/bytes.hpp>
#include <colane/link/frame.hpp>
#include <colane/shm/layout.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace colane::shm {

/// A place in a ring, counted in bytes since the ring was made.
class ring_cursor {
 public:
  void attach(ring& shared) noexcept { ring_ = &shared; }
  [[nodiscard]] ring& shared() const noexcept { return *ring_; }
  [[nodiscard]] std::uint64_t position() const noexcept { return position_; }

 protected:
  [[nodiscard]] std::byte* address_of(std::uint64_t position) const noexcept {
    return &ring_->records[position % ring_size];
  }
  [[nodiscard]] std::atomic_ref<std::uint64_t> word_at(std::uint64_t position) const noexcept {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(address_of(position)));
  }
  /// Where the next record begins, if the one at the cursor has a payload of `size` bytes.
  [[nodiscard]] std::uint64_t after(std::size_t size) const noexcept {
    return std::min(position_ + sizeof(links::frame_header) + detail::round_up(size, 8),
                    (position_ | (ring_size - 1)) + 1);
  }

  ring* ring_ = nullptr;
  std::uint64_t position_ = 0;
};

class ring_writer : public ring_cursor {
 public:
  /// Room for a record's payload, or null.
  std::byte* reserve(std::size_t size) noexcept {
    const std::uint64_t end = after(size);
    if (end - released_ > ring_size) [[unlikely]] {
      refresh();
      if (end - released_ > ring_size) return nullptr;
    }
    return address_of(position_) + sizeof(links::frame_header);
  }

  void commit(std::uint64_t header, std::size_t size) noexcept {
    if (first_header_ == 0) {
      first_header_ = header;
      batch_start_ = position_;
    } else {
      word_at(position_).store(header, std::memory_order_relaxed);
    }
    position_ = after(size);
  }

  /// Shows the reader what was committed, and returns whether there was anything. It is a full fence.
  bool publish() noexcept {
    if (first_header_ == 0) return false;
    if (position_ % cache_line != 0) {
      word_at(position_).store(0, std::memory_order_relaxed);
      position_ = detail::round_up(position_, cache_line);
    }
    word_at(batch_start_).store(std::exchange(first_header_, 0));
    return true;
  }

  /// How far the reader had come when we last looked.
  [[nodiscard]] std::uint64_t released() const noexcept { return released_; }
  void refresh() noexcept { released_ = ring_->released.load(); }

 private:
  std::uint64_t released_ = 0;
  std::uint64_t first_header_ = 0;
  std::uint64_t batch_start_ = 0;
};

class ring_reader : public ring_cursor {
 public:
  /// The next record's header, or 0.
  [[nodiscard]] std::uint64_t peek() const noexcept { return word_at(position_).load(); }
  [[nodiscard]] const std::byte* payload() const noexcept {
    return address_of(position_) + sizeof(links::frame_header);
  }

  void advance(std::size_t size) noexcept {
    position_ = after(size);
    if (position_ % cache_line != 0 && peek() == 0) position_ = detail::round_up(position_, cache_line);
  }

  /// Bytes of whole lines that were read, but not yet released.
  [[nodiscard]] std::size_t unreleased() const noexcept { return position_ / cache_line * cache_line - released_; }

  /// Gives those lines back to the writer. The zeroing also makes them quicker for the writer to take over.
  void release(std::memory_order order) noexcept {
    for (; released_ + cache_line <= position_; released_ += cache_line) {
      word_at(released_).store(0, std::memory_order_relaxed);
    }
    ring_->released.store(released_, order);
  }

 private:
  std::uint64_t released_ = 0;
};

}  // namespace colane::shm
