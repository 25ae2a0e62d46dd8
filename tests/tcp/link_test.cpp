#include "tests/link/rig.hpp"
#include "tests/tcp/sockets.hpp"

namespace colane::link_tests {

std::vector<subject> subjects() {
  std::vector<subject> all;
  for (const std::string& reactor : tcp_tests::usable_reactors()) all.push_back(tcp_tests::tcp_subject(reactor));
  return all;
}

}  // namespace colane::link_tests
