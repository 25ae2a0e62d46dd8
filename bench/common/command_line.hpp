#pragma once

#include "bench/common/suite.hpp"

#include <string>
#include <vector>

namespace bench {

struct request {
  std::vector<trial> trials;
  bool json = false;
  bool block_on = false;
  std::string probe;  ///< The file for a `crossing_probe`, if any.
};

/// What the arguments ask of `definition`. Exits after `--help` or a mistake. The first of `memories` is the plainest.
request read_command_line(const suite& definition, const std::vector<memory_kind>& memories, int argc, char** argv);

}  // namespace bench
