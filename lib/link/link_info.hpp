#pragma once

#include <colane/base/priority.hpp>

#include <string>

namespace colane {

/// How a lane's packets are marked for the network; -1 where the transport has no such mark.
struct lane_marking {
  int sl = -1;             ///< The service level, from 0 to 15.
  int traffic_class = -1;  ///< The whole byte: DSCP times four.
};

/// How this rank reaches a peer.
struct link_info {
  std::string transport;           ///< "self", "shm", "verbs" or "tcp"; "none" if nothing reaches the peer.
  std::string why;                 ///< Why that one, and why not the faster ones.
  per_lane<lane_marking> marking;  ///< Of what this rank sends.
  bool linked = false;             ///< Links are made on first use. Until then this is what will be tried first.
};

}  // namespace colane
