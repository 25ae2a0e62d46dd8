#include <colane/shm/lane_hub.hpp>
#include <colane/shm/lane_link.hpp>

#include <bit>

namespace colane::shm {
namespace {

constexpr unsigned polls_between_sweeps = 4096;

}  // namespace

lane_hub::lane_hub(detail::scheduler& sched, const descriptor& station_file, station& own, priority lane) noexcept
    : sched_(sched),
      doorbell_(own.doorbells[lane]),
      file_(station_file),
      pool_(own.pools[static_cast<std::size_t>(lane)]),
      pool_offset_(static_cast<std::size_t>(pool_[0].data() - reinterpret_cast<std::byte*>(&own))) {}

void lane_hub::add(lane_link& link) {
  by_bit_[link.doorbell_bit()].push_back(&link);
  activate(link);
}

void lane_hub::remove(lane_link& link) noexcept {
  std::erase(by_bit_[link.doorbell_bit()], &link);
  std::erase(active_, &link);
}

void lane_hub::activate(lane_link& link) {
  if (link.begin_polling()) active_.push_back(&link);
}

bool lane_hub::poll_all() noexcept {
  if (doorbell_.bits.load() != 0) [[unlikely]]
    answer_doorbell();
  bool worked = false;
  for (std::size_t left = active_.size(); left > 0 && sched_.turn_left(); --left) {
    if (++next_polled_ >= active_.size()) next_polled_ = 0;
    lane_link& link = *active_[next_polled_];
    if (link.needs_poll()) worked |= link.poll();
  }
  if (active_.size() > always_polled && ++polls_ % polls_between_sweeps == 0) [[unlikely]]
    quieten_idle();
  return worked;
}

void lane_hub::answer_doorbell() noexcept {
  for (std::uint64_t rung = doorbell_.bits.exchange(0); rung != 0; rung &= rung - 1) {
    for (lane_link* link : by_bit_[static_cast<std::size_t>(std::countr_zero(rung))]) {
      if (link->has_news()) activate(*link);
    }
  }
}

void lane_hub::quieten_idle() noexcept {
  std::erase_if(active_, [now = sched_.now()](lane_link* link) { return link->end_polling_if_idle(now); });
}

void lane_hub::announce_sleep(bool asleep) noexcept {
  for (lane_link* link : active_) link->announce_sleep(asleep);
}

std::optional<std::uint32_t> lane_hub::take_slot() noexcept {
  // Seeing how far a reader has come costs a cache miss, so one link's worth of slots is used before anyone looks.
  if (free_slots_.empty() && slots_made_ >= slots_per_link) {
    for (lane_link* link : active_) link->reclaim_slots();
  }
  if (!free_slots_.empty()) return free_slots_.pop();
  if (slots_made_ == slots_per_pool || !back(file_, pool_offset_ + slots_made_ * slot_size, slot_size))
    return std::nullopt;
  return slots_made_++;
}

}  // namespace colane::shm
