// Highway compiles this file once for each instruction set. Each operator is written for one element and, where
// Highway has the instruction, for a vector; what is left of a piece after its last whole vector goes one by one.
#include <colane/coll/kernels.hpp>

#include <cstdint>
#include <limits>
#include <type_traits>

// The sets between the baseline and AVX2 would cost compile time, and serve few.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/coll/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace colane::coll::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulation is no faster than one element at a time, and does not round float16 to the nearest.
constexpr bool has_vectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

template <class Part>
struct complex {
  Part real;
  Part imaginary;
};

template <class T>
constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;
/// What arithmetic on `T` is done in.
template <class T>
using working = std::conditional_t<is_half<T>, float, T>;

// Which of two NaNs an instruction passes on depends on the processor and on the compiler's operand order.
template <class T>
HWY_INLINE T plain(T value) {
  if constexpr (std::is_floating_point_v<T>) return value != value ? std::numeric_limits<T>::quiet_NaN() : value;
  return value;
}

template <class Part>
HWY_INLINE complex<Part> plain(complex<Part> value) {
  return {plain(value.real), plain(value.imaginary)};
}

template <class D>
HWY_INLINE hn::Vec<D> plain(D d, hn::Vec<D> values) {
  using lane = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<lane>) {
    return hn::IfThenElse(hn::IsNaN(values), hn::Set(d, std::numeric_limits<lane>::quiet_NaN()), values);
  }
  return values;
}

template <class T, class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const std::byte* from) {
  using stored = std::conditional_t<is_half<T>, hn::Rebind<std::uint16_t, D>, D>;
  const auto raw = hn::LoadU(hn::Repartition<std::uint8_t, stored>(), reinterpret_cast<const std::uint8_t*>(from));
  if constexpr (std::is_same_v<T, float16>) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), raw));
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), hn::BitCast(stored(), raw))));
  } else {
    return hn::BitCast(d, raw);
  }
}

template <class T, class D>
HWY_INLINE void store_lanes(D /*d*/, hn::Vec<D> values, std::byte* to) {
  using stored = std::conditional_t<is_half<T>, hn::Rebind<std::uint16_t, D>, D>;
  const hn::Repartition<std::uint8_t, stored> raw;
  auto* const destination = reinterpret_cast<std::uint8_t*>(to);
  if constexpr (std::is_same_v<T, float16>) {
    hn::StoreU(hn::BitCast(raw, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values)), raw, destination);
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    // Highway's own conversion cuts the low bits off; this is `round_off`.
    const hn::RebindToUnsigned<D> words;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7fff)), odd));
    hn::StoreU(hn::BitCast(raw, hn::DemoteTo(stored(), hn::BitCast(hn::RebindToSigned<D>(), rounded))), raw,
               destination);
  } else {
    hn::StoreU(hn::BitCast(raw, values), raw, destination);
  }
}

/// Unsigned, and no narrower than `int`, so that integers wrap.
template <class T>
using wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

struct add {
  template <class T>
  static HWY_INLINE T one(T a, T b) {
    return static_cast<T>(wrapping<T>{a} + b);
  }
  template <class D, class V>
  static HWY_INLINE V many(D /*d*/, V a, V b) {
    return hn::Add(a, b);
  }
};

struct multiply {
  template <class T>
  static HWY_INLINE T one(T a, T b) {
    return static_cast<T>(wrapping<T>{a} * b);
  }
  template <class Part>
  static HWY_INLINE complex<Part> one(complex<Part> a, complex<Part> b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
  template <class D, class V>
  static HWY_INLINE V many(D d, V a, V b) {
    if constexpr (sizeof(hn::TFromD<D>) == 1) {
      // x86 cannot multiply bytes, so the even and the odd ones each take a multiplication of 16 bits.
      const hn::Repartition<std::uint16_t, D> pairs;
      const auto left = hn::BitCast(pairs, a);
      const auto right = hn::BitCast(pairs, b);
      const auto low = hn::Set(pairs, 0xff);
      const auto odd = hn::Mul(hn::ShiftRight<8>(left), hn::AndNot(low, right));
      return hn::BitCast(d, hn::Or(hn::And(hn::Mul(left, right), low), odd));
    } else {
      return hn::Mul(a, b);
    }
  }
};

template <bool Least>
struct extreme {
  template <class T>
  static HWY_INLINE T one(T a, T b) {
    return (Least ? b < a : a < b) || b != b ? b : a;
  }
  template <class D, class V>
  static HWY_INLINE V many(D /*d*/, V a, V b) {
    if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
      return hn::IfThenElse(hn::Or(Least ? hn::Lt(b, a) : hn::Lt(a, b), hn::IsNaN(b)), b, a);
    } else {
      return Least ? hn::Min(a, b) : hn::Max(a, b);
    }
  }
};

template <reduce_op Op>
struct bitwise {
  template <class T>
  static HWY_INLINE T one(T a, T b) {
    return static_cast<T>(Op == reduce_op::bit_and ? a & b : Op == reduce_op::bit_or ? a | b : a ^ b);
  }
  template <class D, class V>
  static HWY_INLINE V many(D /*d*/, V a, V b) {
    return Op == reduce_op::bit_and ? hn::And(a, b) : Op == reduce_op::bit_or ? hn::Or(a, b) : hn::Xor(a, b);
  }
};

template <reduce_op Op>
struct logical {
  template <class T>
  static HWY_INLINE T one(T a, T b) {
    return bitwise<Op>::one(static_cast<T>(a != 0), static_cast<T>(b != 0));
  }
  template <class D, class V>
  static HWY_INLINE V many(D d, V a, V b) {
    return bitwise<Op>::many(d, hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), hn::Set(d, 1)),
                             hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)), hn::Set(d, 1)));
  }
};

template <class T, class Op>
constexpr bool vectorised = has_vectors && (!std::is_same_v<Op, multiply> || std::is_arithmetic_v<working<T>>);

template <class T, class Op>
void combine(std::byte* out, const std::byte* left, const std::byte* right, std::size_t size, void* /*callable*/) {
  std::size_t at = 0;
  if constexpr (vectorised<T, Op>) {
    const hn::ScalableTag<working<T>> d;
    const std::size_t step = hn::Lanes(d) * sizeof(T);
#pragma GCC unroll 1
    for (; at + step <= size; at += step) {
      store_lanes<T>(d, plain(d, Op::many(d, load_lanes<T>(d, left + at), load_lanes<T>(d, right + at))), out + at);
    }
  }
#pragma GCC unroll 1
  for (; at < size; at += sizeof(T)) {
    const working<T> a = detail::load<T>(left + at);
    const working<T> b = detail::load<T>(right + at);
    detail::store(out + at, T(plain(Op::one(a, b))));
  }
}

template <class T>
void divide(std::byte* data, std::size_t size, int divisor) {
  // Floating-point division has vectors. With more bits than both operands, it never rounds up to the next integer.
  using exact = std::conditional_t<sizeof(T) <= 2, float, double>;
  using number = std::conditional_t<std::is_integral_v<T> && sizeof(T) <= 4, exact, working<T>>;
  std::size_t at = 0;
  if constexpr (has_vectors && std::is_floating_point_v<working<T>>) {
    const hn::ScalableTag<number> d;
    const std::size_t step = hn::Lanes(d) * sizeof(T);
    const auto divisors = hn::Set(d, static_cast<number>(divisor));
#pragma GCC unroll 1
    for (; at + step <= size; at += step) {
      store_lanes<T>(d, plain(d, hn::Div(load_lanes<T>(d, data + at), divisors)), data + at);
    }
  }
  for (; at < size; at += sizeof(T)) {
    const auto quotient = static_cast<number>(detail::load<T>(data + at)) / static_cast<number>(divisor);
    detail::store(data + at, static_cast<T>(std::is_integral_v<T> ? quotient : plain(quotient)));
  }
}

using row = std::array<kernel, kernel_table::ops>;

// A row is in the order of `reduce_op`. Only comparisons tell a signed integer from an unsigned one.
template <class T, class Bits = std::make_unsigned_t<T>>
constexpr row integer_row{combine<Bits, add>,
                          combine<Bits, multiply>,
                          combine<T, extreme<true>>,
                          combine<T, extreme<false>>,
                          combine<Bits, add>,
                          combine<std::uint8_t, bitwise<reduce_op::bit_and>>,
                          combine<std::uint8_t, bitwise<reduce_op::bit_or>>,
                          combine<std::uint8_t, bitwise<reduce_op::bit_xor>>,
                          combine<Bits, logical<reduce_op::bit_and>>,
                          combine<Bits, logical<reduce_op::bit_or>>,
                          combine<Bits, logical<reduce_op::bit_xor>>};

template <class T>
constexpr row real_row{combine<T, add>, combine<T, multiply>, combine<T, extreme<true>>, combine<T, extreme<false>>,
                       combine<T, add>};

template <class Part>
constexpr row complex_row{combine<Part, add>, combine<complex<Part>, multiply>, nullptr, nullptr, combine<Part, add>};

}  // namespace

const kernel_table* kernels() {
  using std::int16_t, std::int32_t, std::int64_t, std::int8_t, std::uint16_t, std::uint32_t, std::uint64_t,
      std::uint8_t;
  static constexpr kernel_table table{
      {integer_row<int8_t>, integer_row<int16_t>, integer_row<int32_t>, integer_row<int64_t>, integer_row<uint8_t>,
       integer_row<uint16_t>, integer_row<uint32_t>, integer_row<uint64_t>, real_row<float16>, real_row<bfloat16>,
       real_row<float>, real_row<double>, complex_row<float>, complex_row<double>},
      {divide<int8_t>, divide<int16_t>, divide<int32_t>, divide<int64_t>, divide<uint8_t>, divide<uint16_t>,
       divide<uint32_t>, divide<uint64_t>, divide<float16>, divide<bfloat16>, divide<float>, divide<double>,
       divide<float>, divide<double>}};
  return &table;
}

}  // namespace colane::coll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace colane::coll {

HWY_EXPORT(kernels);

const kernel_table& best_kernels() noexcept { return *HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace colane::coll
#endif
