#pragma once

#include "bench/driver.hpp"

namespace bench {

/// One row of `lanes_suite`, which every rank runs. Rank 0 gets the figures. `colane bench lanes` uses it too.
task<figures> measure_lanes(team world, const trial& measured);

}  // namespace bench
