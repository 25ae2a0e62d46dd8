#pragma once

// Normal lane: the server sends the weights, the worker answers with a gradient, and so on until the worker closes.
// High lane: a `command`, which the server answers with the number of gradients that it has applied.

#include <cstddef>
#include <cstdint>

namespace parameters {

inline constexpr const char* default_address = "127.0.0.1:7002";
inline constexpr std::size_t count = std::size_t{1} << 18;

enum class command : std::uint8_t { report, stop };

}  // namespace parameters
