#pragma once

#include <colane/core/messenger.hpp>

namespace colane {
namespace coll {
class team_state;
}  // namespace coll

/// An ordered set of ranks that exchange messages and run collectives. It is a cheap handle, for its rank's thread.
class team : public core::messenger {
 public:
  explicit team(coll::team_state& state) noexcept;

  /// Fails what is pending on this team, and all that starts later, with `revoked`, on every member. It waits for
  /// nobody.
  void revoke() const;
  /// Breaks the link to member `peer`, so that all that depends on it ends with `peer_failed`, on both sides.
  void abort(int peer) const;

  /// For the layers of the library that build on a team.
  [[nodiscard]] coll::team_state& state() const noexcept;
};

}  // namespace colane
