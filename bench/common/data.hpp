#pragma once

#include "bench/common/suite.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace bench {

/// Reads and rewrites one byte of each cache line, as a program that uses its data would. Without this, a transfer
/// that leaves the lines in the wrong core's cache looks twice as fast as it is.
void touch(bytes data, unsigned char increment = 0);

inline void touch(std::span<float> data) { touch(std::as_writable_bytes(data)); }

/// How much a program touches between two looks at its urgent work.
inline constexpr std::size_t floats_per_slice = 16 * kib / sizeof(float);

/// Touches the first slice of `data`, and gives the rest.
inline std::span<float> touch_slice(std::span<float> data) {
  const std::size_t count = std::min(data.size(), floats_per_slice);
  touch(data.first(count));
  return data.subspan(count);
}

[[noreturn]] void wrong_data(std::string_view what, std::size_t index);

/// A message that bounces between two ranks, each of which changes it.
class ball {
 public:
  ball(const trial& measured, bool serves);

  [[nodiscard]] bytes data() const { return data_; }
  /// It is now in other memory, which must last until it moves again or has been checked.
  void moved_to(bytes place) { data_ = place; }
  void arrived() {
    touch(data(), serves_ ? 1 : 2);
    ++arrivals_;
  }
  /// Throws unless the data has been through both ranks' hands each time.
  void check() const;

 private:
  block memory_;
  bytes data_;
  bool serves_;
  std::size_t arrivals_ = 0;
};

/// Messages that follow each other, cycling through an area. Each starts with its own number, or with
/// the lowest byte of that if it is too short.
class flow {
 public:
  flow(bytes area, std::size_t size, std::uint64_t first_number) : area_(area), size_(size), number_(first_number) {}

  /// The sender's next message.
  bytes next() {
    const bytes message = room();
    if (size_ >= sizeof number_) {
      std::memcpy(message.data(), &number_, sizeof number_);
    } else {
      message[0] = static_cast<std::byte>(number_);
    }
    advance();
    return message;
  }

  /// Where the receiver wants the next message.
  [[nodiscard]] bytes room() const { return area_.subspan(offset_, size_); }

  void arrived() {
    const bool right = size_ >= sizeof number_ ? std::memcmp(room().data(), &number_, sizeof number_) == 0
                                               : room()[0] == static_cast<std::byte>(number_);
    if (!right) wrong_data("message", number_);
    advance();
  }

  /// Whether the whole area has been used.
  [[nodiscard]] bool wrapped() const { return wrapped_; }

 private:
  void advance() {
    ++number_;
    offset_ += size_;
    if (offset_ < area_.size()) return;
    offset_ = 0;
    wrapped_ = true;
  }

  bytes area_;
  std::size_t size_;
  std::size_t offset_ = 0;
  std::uint64_t number_;
  bool wrapped_ = false;
};

/// The messages that are in flight together: one of each flow.
class traffic {
 public:
  static traffic for_stream(const trial& measured, bool sends);
  /// Has no flows if the trial has no size.
  static traffic for_lanes(const trial& measured, bool sends);
  /// One client's requests, or its room for their answers.
  static traffic for_echo(const trial& measured, bool sends);

  /// Throws unless this side holds what was sent.
  void check() const;

  std::vector<flow> flows;

 private:
  traffic(const trial& measured, bool sends, std::size_t in_flight, std::size_t messages_per_area);

  block memory_;
  std::size_t size_;
};

}  // namespace bench
