#include <colane/base/bulk_copy.hpp>

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/base/bulk_copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace colane::detail::HWY_NAMESPACE {

void stream_lines(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  namespace simd = hwy::HWY_NAMESPACE;
  const simd::CappedTag<std::uint8_t, cache_line> vector;
  for (std::size_t at = 0; at < size; at += simd::Lanes(vector)) {
    simd::Stream(simd::LoadU(vector, from + at), vector, to + at);
  }
}

}  // namespace colane::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace colane::detail {

HWY_EXPORT(stream_lines);

void copy_uncached(std::byte* to, const_bytes from) noexcept {
  const std::size_t head = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  const std::size_t lines = (from.size() - head) / cache_line * cache_line;
  copy_bytes(to, from.first(head));
  HWY_DYNAMIC_DISPATCH(stream_lines)
  (reinterpret_cast<std::uint8_t*>(to + head), reinterpret_cast<const std::uint8_t*>(from.data() + head), lines);
  copy_bytes(to + head + lines, from.subspan(head + lines));
  hwy::FlushStream();
}

}  // namespace colane::detail
#endif
