#include <colane/coll/team_state.hpp>
#include <colane/coll/world.hpp>

#include <utility>

namespace colane::coll {

team make_world(core::endpoint& home, shared_places /*places*/, const options& /*settings*/) {
  const team world(*new team_state(home, {}));
  world.members().open(0);
  return world;
}

team make_world(core::endpoint& home, std::vector<place> places, const options& settings) {
  return make_world(home, std::make_shared<const std::vector<place>>(std::move(places)), settings);
}

}  // namespace colane::coll
