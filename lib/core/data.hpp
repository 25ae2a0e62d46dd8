#pragma once

#include <colane/base/bytes.hpp>

#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

namespace colane::core {

/// Whether its bytes are all there is to a `T`. That holds for a pair too, though its assignment is not called trivial.
template <class T>
inline constexpr bool plain_bytes = std::is_trivially_copyable_v<T>;
template <class First, class Second>
inline constexpr bool plain_bytes<std::pair<First, Second>> = plain_bytes<First> && plain_bytes<Second>;

template <class Data>
concept data_range = std::ranges::contiguous_range<Data> && std::ranges::sized_range<Data> &&
                     plain_bytes<std::ranges::range_value_t<Data>>;

template <class Data>
concept data_value =
    !std::ranges::range<Data> && plain_bytes<std::remove_cvref_t<Data>> &&
    !std::is_pointer_v<std::remove_cvref_t<Data>> && !std::is_null_pointer_v<std::remove_cvref_t<Data>>;

/// Data that outlives the expression which names it: an lvalue, or a view such as `std::span`.
template <class Data>
concept borrowed_data = std::is_lvalue_reference_v<Data> || std::ranges::borrowed_range<Data>;

/// The elements of `data`, as a span of dynamic extent.
template <class Data>
auto elements_of(Data& data) noexcept {
  static_assert(data_range<Data&> || data_value<Data&>,
                "colane moves bytes: pass a contiguous range of trivially copyable elements, or one such value. "
                "For a pointer, pass std::span(pointer, count).");
  if constexpr (data_range<Data&>) {
    return std::span(std::ranges::data(data), std::ranges::size(data));
  } else {
    return std::span<Data>(std::addressof(data), 1);
  }
}

/// The elements of data that an operation will write to. `Data` is as deduced for a forwarding reference.
template <class Data>
auto writable_elements_of(std::remove_reference_t<Data>& data) noexcept {
  static_assert(borrowed_data<Data>, "the result would go into a temporary: pass a variable, or a std::span of one");
  auto elements = elements_of(data);
  static_assert(!std::is_const_v<typename decltype(elements)::element_type>, "the result cannot go into const data");
  return elements;
}

}  // namespace colane::core
