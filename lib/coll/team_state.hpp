#pragma once

#include <colane/core/group.hpp>

namespace colane::coll {

/// What the handles of one team share.
class team_state : public core::group {
 public:
  using group::group;
};

}  // namespace colane::coll
