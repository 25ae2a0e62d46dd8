#include <colane/core/endpoint.hpp>
#include <colane/core/peer.hpp>
#include <colane/core/send.hpp>

#include <fmt/format.h>

namespace colane::core {

detail::progress send_operation::start(detail::waiter& starter) noexcept {
  return start_with(starter, [&] {
    const group& team = *team_;
    endpoint& home = team.home();
    if (peer_ == no_peer) [[unlikely]]
      return succeed();
    team.check_rank(peer_, "destination");
    if (options_.tag.any) [[unlikely]]
      throw error(errc::invalid_argument, "a send cannot have any_tag as its tag");
    if (data_.size() > home.limits().max_message) [[unlikely]] {
      throw error(errc::limit_exceeded, fmt::format("a message of {} bytes is over the limit of {}", data_.size(),
                                                    home.limits().max_message));
    }
    const int world_rank = team.world_rank(peer_);
    if (home.troubled()) [[unlikely]] {
      if (doom()) return fail(doom());
      if (home.has_lost(world_rank)) return fail(home.loss_of(world_rank));
    }
    home.peer_at(world_rank).lane(options_.lane_for(starter.level)).sends.send(*this);
  });
}

void send_operation::cancel() noexcept {
  if (pending()) outbox_->abandon(*this, detail::cancellation());
}

}  // namespace colane::core
