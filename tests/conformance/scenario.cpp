#include "tests/conformance/scenario.hpp"

namespace colane::conformance {

std::vector<scenario> all_scenarios() {
  std::vector<scenario> all;
  for (const auto& some : {priority_scenarios(), matching_scenarios(), payload_scenarios(), flow_scenarios(),
                           cancellation_scenarios(), ending_scenarios()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace colane::conformance
