#include "bench/common/data.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

using word = std::uint64_t;
constexpr std::size_t cache_line = 64;

word pattern(std::size_t offset) { return (offset + 1) * 0x9e3779b97f4a7c15; }

std::byte pattern_byte(std::size_t offset) {
  const std::size_t within = offset % sizeof(word);
  return std::bit_cast<std::array<std::byte, sizeof(word)>>(pattern(offset - within))[within];
}

void fill(bytes data) {
  std::size_t offset = 0;
  for (; offset + sizeof(word) <= data.size(); offset += sizeof(word)) {
    const word value = pattern(offset);
    std::memcpy(&data[offset], &value, sizeof value);
  }
  for (; offset < data.size(); ++offset) data[offset] = pattern_byte(offset);
}

void check_pattern(bytes data, std::size_t begin, std::size_t end) {
  for (std::size_t offset = begin; offset < end;) {
    const word value = pattern(offset);
    const bool whole = offset % sizeof(word) == 0 && offset + sizeof(word) <= end;
    if (whole ? std::memcmp(&data[offset], &value, sizeof value) != 0 : data[offset] != pattern_byte(offset)) {
      wrong_data("byte", offset);
    }
    offset += whole ? sizeof(word) : 1;
  }
}

}  // namespace

void touch(bytes data, unsigned char increment) {
  auto* lines = reinterpret_cast<volatile unsigned char*>(data.data());
  for (std::size_t offset = 0; offset < data.size(); offset += cache_line) {
    lines[offset] = static_cast<unsigned char>(lines[offset] + increment);
  }
}

void wrong_data(std::string_view what, std::size_t index) {
  throw std::runtime_error("wrong data at " + std::string(what) + " " + std::to_string(index));
}

ball::ball(const trial& measured, bool serves)
    : memory_(measured.memory.allocate(measured.size)), data_(memory_.data), serves_(serves) {
  if (serves) fill(data());
}

void ball::check() const {
  if (data_.size() != memory_.data.size()) wrong_data("length", data_.size());
  // A round trip adds three. The server had the last turn.
  const std::size_t added = 3 * arrivals_ - (serves_ ? 0 : 1);
  touch(data(), static_cast<unsigned char>(-added));
  check_pattern(data(), 0, data().size());
}

traffic::traffic(const trial& measured, bool sends, std::size_t in_flight, std::size_t messages_per_area)
    : memory_(measured.memory.allocate(in_flight * messages_per_area * measured.size)), size_(measured.size) {
  if (sends) fill(memory_.data);
  const std::size_t area = messages_per_area * size_;
  for (std::size_t index = 0; index < in_flight; ++index) {
    flows.emplace_back(memory_.data.subspan(index * area, area), size_, (word{index} << 48) + index + 1);
  }
}

traffic traffic::for_stream(const trial& measured, bool sends) {
  return {measured, sends, measured.size > 64 * kib ? 4U : 64U, 1};
}

traffic traffic::for_lanes(const trial& measured, bool sends) {
  static constexpr std::size_t in_flight = 4;
  if (measured.size == 0) return {measured, sends, 0, 0};
  return {measured, sends, in_flight, std::max<std::size_t>(1, measured.region / in_flight / measured.size)};
}

traffic traffic::for_echo(const trial& measured, bool sends) { return {measured, sends, echo_depth, 1}; }

void traffic::check() const {
  for (std::size_t message = 0; message < memory_.data.size(); message += size_) {
    check_pattern(memory_.data, message + (size_ < sizeof(word) ? 1 : sizeof(word)), message + size_);
  }
}

}  // namespace bench
