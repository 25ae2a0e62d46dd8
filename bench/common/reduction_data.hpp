#pragma once

#include "bench/common/suite.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace bench {

enum class element : std::uint8_t {
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  located,  ///< A float and then an int.
};

enum class combiner : std::uint8_t {
  sum,
  prod,
  avg,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
  logical_xor,
  minloc,
  maxloc,
  callable,  ///< The program's own function, which adds.
};

constexpr bool goes_with(element type, combiner op) {
  if (op == combiner::callable) return type == element::int32;
  if (op >= combiner::minloc) return type == element::located;
  if (op >= combiner::bit_and) return type <= element::uint64;
  return type <= (op >= combiner::min ? element::float64 : element::complex128);
}

struct reduction {
  std::string name;  ///< Such as "float32_sum".
  element type;
  combiner op;
};

/// Every pair that goes together.
const std::vector<reduction>& reductions();

/// One rank's arguments for an allreduce, and the result that it must give. The size is rounded up to whole elements.
class reduction_data {
 public:
  reduction_data(const trial& measured, int rank, int ranks);

  [[nodiscard]] const reduction& kind() const { return kind_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] bytes in() const { return in_.data; }
  [[nodiscard]] bytes out() const { return out_.data; }

  /// Makes an average of a sum, for a library that has none. Not for floats of 16 bits.
  void divide() const;
  /// Throws unless the output is right.
  void check() const;

 private:
  const reduction& kind_;
  int ranks_;
  std::size_t count_;
  block in_;
  block out_;
};

}  // namespace bench
