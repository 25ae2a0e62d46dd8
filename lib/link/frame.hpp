#pragma once

#include <cstddef>
#include <cstdint>

namespace colane::links {

/// The one word that precedes each payload on a link. Transports read only the size; the rest belongs to the core.
/// A header that the core commits is never zero, and never has the transport's bit set.
class frame_header {
 public:
  static constexpr unsigned size_bits = 19;
  static constexpr unsigned label_bits = 44;
  static constexpr std::size_t max_size = (std::size_t{1} << size_bits) - 1;
  /// Free for a transport's own use between its two ends.
  static constexpr std::uint64_t transport_bit = std::uint64_t{1} << 63;

  constexpr frame_header() = default;
  constexpr explicit frame_header(std::uint64_t word) : word_(word) {}
  constexpr frame_header(std::uint64_t label, std::size_t size) : word_(label << size_bits | size) {}

  [[nodiscard]] constexpr std::uint64_t word() const { return word_; }
  [[nodiscard]] constexpr std::uint64_t label() const { return word_ >> size_bits; }
  /// Bytes of payload.
  [[nodiscard]] constexpr std::size_t size() const { return word_ & max_size; }

 private:
  std::uint64_t word_ = 0;
};

/// The bytes that a frame takes where frames follow each other, each aligned to a word.
constexpr std::size_t padded_size(std::size_t payload) { return sizeof(frame_header) + (payload + 7) / 8 * 8; }

}  // namespace colane::links
