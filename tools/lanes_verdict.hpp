#pragma once

#include <cstdint>

namespace colane::tools {

enum class lanes_verdict : std::uint8_t {
  wins,
  helps,      ///< It beats the normal lane, but waits in a queue too.
  loses,      ///< It waits as the normal lane does.
  unloaded,   ///< The bulk data delayed neither lane.
  disturbed,  ///< Pings were slowest with no bulk data, so something else was in their way.
};

/// Judges by the median pings, in microseconds: alone, on the lane of bulk data, and on the high lane beside it.
constexpr lanes_verdict judge_lanes(double idle, double same_lane, double high_lane) {
  constexpr double clearly = 2;
  // Far longer than the few steps of bulk work that any ping may meet.
  constexpr double queueing_us = 200;
  if (idle > clearly * high_lane && idle > high_lane + queueing_us) return lanes_verdict::disturbed;
  if (high_lane * clearly <= same_lane) {
    const bool queued = high_lane > clearly * clearly * idle && high_lane > idle + queueing_us;
    return queued ? lanes_verdict::helps : lanes_verdict::wins;
  }
  return same_lane < clearly * idle && high_lane < clearly * idle ? lanes_verdict::unloaded : lanes_verdict::loses;
}

}  // namespace colane::tools
