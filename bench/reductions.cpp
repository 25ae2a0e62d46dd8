#include "bench/common/data.hpp"
#include "bench/common/reduction_data.hpp"
#include "bench/driver.hpp"

#include <array>
#include <complex>
#include <cstdint>
#include <tuple>
#include <utility>

namespace bench {
namespace {

// In the order of `element` and of `combiner`.
using types = std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                         std::uint32_t, std::uint64_t, colane::float16, colane::bfloat16, float, double,
                         std::complex<float>, std::complex<double>, colane::located<float>>;
constexpr std::tuple operators{colane::sum,         colane::prod,       colane::avg,         colane::min,
                               colane::max,         colane::bit_and,    colane::bit_or,      colane::bit_xor,
                               colane::logical_and, colane::logical_or, colane::logical_xor, colane::minloc,
                               colane::maxloc};
constexpr std::size_t operator_count = std::tuple_size_v<decltype(operators)>;

template <class T>
std::span<T> as(bytes data) {
  return {reinterpret_cast<T*>(data.data()), data.size() / sizeof(T)};
}

template <std::size_t Type, std::size_t Op>
auto start(const team& world, const reduction_data& data) {
  using type = std::tuple_element_t<Type, types>;
  return world.allreduce(as<const type>(data.in()), as<type>(data.out()), std::get<Op>(operators));
}

auto start_callable(const team& world, const reduction_data& data) {
  const auto add = [](std::int32_t left, std::int32_t right) { return left + right; };
  return world.allreduce(as<const std::int32_t>(data.in()), as<std::int32_t>(data.out()), add);
}

// All the built-in reductions are operations of one type, so they share one coroutine.
using starter = decltype(&start<0, 0>);

template <std::size_t Type, std::size_t Op>
constexpr starter starter_of() {
  if constexpr (goes_with(static_cast<element>(Type), static_cast<combiner>(Op))) return start<Type, Op>;
  return nullptr;
}

constexpr auto starters = []<std::size_t... Pair>(std::index_sequence<Pair...>) {
  return std::array{starter_of<Pair / operator_count, Pair % operator_count>()...};
}(std::make_index_sequence<std::tuple_size_v<types> * operator_count>());

template <class Start>
task<void> call(team world, Start begin, const reduction_data& data, std::size_t calls) {
  for (; calls > 0; --calls) {
    touch(data.in());
    co_await begin(world, data);
    touch(data.out());
  }
}

task<figures> measure(team world, const trial& measured) {
  const reduction_data data(measured, world.rank(), world.size());
  const repeater repeat = [&](std::size_t calls) {
    const reduction& kind = data.kind();
    if (kind.op == combiner::callable) return call(world, start_callable, data, calls);
    const std::size_t pair = static_cast<std::size_t>(kind.type) * operator_count + static_cast<std::size_t>(kind.op);
    return call(world, starters.at(pair), data, calls);
  };
  figures result = co_await time_batches(world, measured, 1, repeat);
  data.check();
  co_return result;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::reductions_suite(), bench::measure, argc, argv); }
