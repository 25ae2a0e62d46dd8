#include "bench/common/reduction_data.hpp"

#include "bench/common/data.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

namespace bench {
namespace {

/// How the small whole numbers of the inputs, and what comes of them, are kept in an element's first part.
struct format {
  const char* name;
  std::size_t size;
  void (*write)(std::byte* to, int value);
  double (*read)(const std::byte* from);
  void (*divide)(bytes data, int divisor) = nullptr;
};

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
constexpr format plain(const char* name, std::size_t parts = 1) {
  return {name, parts * sizeof(T), [](std::byte* to, int value) { store(to, static_cast<T>(value)); },
          [](const std::byte* from) { return static_cast<double>(load<T>(from)); },
          [](bytes data, int divisor) {
            for (T& each : std::span(reinterpret_cast<T*>(data.data()), data.size() / sizeof(T))) {
              each = static_cast<T>(each / static_cast<T>(divisor));
            }
          }};
}

/// A float of 16 bits is a `float` with `Shift` fewer bits of fraction, and an exponent that is less by `Bias`.
template <int Shift, int Bias>
constexpr format narrow_float(const char* name) {
  return {name, 2,
          [](std::byte* to, int value) {
            const float scaled = std::ldexp(static_cast<float>(value), -Bias);
            store(to, static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(scaled) >> Shift));
          },
          [](const std::byte* from) -> double {
            return std::ldexp(std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(from)} << Shift), Bias);
          }};
}

constexpr std::array formats{
    plain<std::int8_t>("int8"),      plain<std::int16_t>("int16"),   plain<std::int32_t>("int32"),
    plain<std::int64_t>("int64"),    plain<std::uint8_t>("uint8"),   plain<std::uint16_t>("uint16"),
    plain<std::uint32_t>("uint32"),  plain<std::uint64_t>("uint64"), narrow_float<13, 112>("float16"),
    narrow_float<16, 0>("bfloat16"), plain<float>("float32"),        plain<double>("float64"),
    plain<float>("complex64", 2),    plain<double>("complex128", 2), plain<float>("located", 2)};

constexpr std::array combiner_names{"sum",         "prod",   "avg",     "min",         "max",
                                    "bit_and",     "bit_or", "bit_xor", "logical_and", "logical_or",
                                    "logical_xor", "minloc", "maxloc",  "callable"};

const format& format_of(const reduction& kind) { return formats.at(static_cast<std::size_t>(kind.type)); }

/// Two ranks have values from 0 to 3, six more have 1, and the rest repeat 0, so that no result overflows.
int input(int rank, std::size_t index) {
  if (rank > 1) return rank < 8 ? 1 : 0;
  return static_cast<int>(static_cast<std::uint32_t>(index + 1) * 0x9e3779b1 >> (28 + 2 * rank) & 3);
}

int combine(combiner op, int left, int right) {
  switch (op) {
    case combiner::sum:
    case combiner::avg:
    case combiner::callable: break;
    case combiner::prod: return left * right;
    case combiner::min:
    case combiner::minloc: return std::min(left, right);
    case combiner::max:
    case combiner::maxloc: return std::max(left, right);
    case combiner::bit_and: return left & right;
    case combiner::bit_or: return left | right;
    case combiner::bit_xor: return left ^ right;
    case combiner::logical_and: return left != 0 && right != 0;
    case combiner::logical_or: return left != 0 || right != 0;
    case combiner::logical_xor: return (left != 0) != (right != 0);
  }
  return left + right;
}

}  // namespace

const std::vector<reduction>& reductions() {
  static const std::vector<reduction> all = [] {
    std::vector<reduction> found;
    for (std::size_t type = 0; type < formats.size(); ++type) {
      for (std::size_t op = 0; op < combiner_names.size(); ++op) {
        const reduction each{std::string(formats[type].name) + "_" + combiner_names[op], static_cast<element>(type),
                             static_cast<combiner>(op)};
        if (goes_with(each.type, each.op)) found.push_back(each);
      }
    }
    return found;
  }();
  return all;
}

reduction_data::reduction_data(const trial& measured, int rank, int ranks)
    : kind_(*std::ranges::find(reductions(), measured.name, &reduction::name)),
      ranks_(ranks),
      count_((measured.size + format_of(kind_).size - 1) / format_of(kind_).size),
      in_(measured.memory.allocate(count_ * format_of(kind_).size)),
      out_(measured.memory.allocate(in_.data.size())) {
  const format& form = format_of(kind_);
  for (std::size_t index = 0; index < count_; ++index) {
    form.write(&in()[index * form.size], input(rank, index));
    if (kind_.type == element::located) store(&in()[index * form.size + sizeof(float)], rank);
  }
}

void reduction_data::divide() const { format_of(kind_).divide(out(), ranks_); }

void reduction_data::check() const {
  const format& form = format_of(kind_);
  for (std::size_t index = 0; index < count_; ++index) {
    int whole = input(0, index);
    for (int rank = 1; rank < ranks_; ++rank) whole = combine(kind_.op, whole, input(rank, index));
    double expected = kind_.op == combiner::avg ? static_cast<double>(whole) / ranks_ : whole;
    if (kind_.type <= element::uint64) expected = std::trunc(expected);
    const std::byte* result = &out()[index * form.size];
    // An average in bfloat16 has only eight bits.
    if (!(std::abs(form.read(result) - expected) <= expected / 128)) wrong_data("element", index);
    if (kind_.type == element::located && input(load<int>(result + sizeof(float)), index) != whole) {
      wrong_data("index", index);
    }
  }
}

}  // namespace bench
