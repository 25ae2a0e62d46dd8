#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace colane {

/// A latency class. It names both a task's ready queue and the lane that a message travels on.
enum class priority : std::uint8_t {
  normal,  ///< For bulk data and computing. It is the default.
  high,    ///< For short, urgent work, which goes ahead of all that is normal.
};

/// "normal" or "high".
constexpr std::string_view to_string(priority level) { return level == priority::high ? "high" : "normal"; }

/// Both lanes, in the order in which they are served.
inline constexpr std::array<priority, 2> lanes{priority::high, priority::normal};

/// One `T` for each lane.
template <class T>
struct per_lane {
  T normal{};
  T high{};

  constexpr T& operator[](priority lane) { return lane == priority::high ? high : normal; }
  constexpr const T& operator[](priority lane) const { return lane == priority::high ? high : normal; }
};

}  // namespace colane
