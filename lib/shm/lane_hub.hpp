#pragma once

#include <colane/base/fifo.hpp>
#include <colane/base/priority.hpp>
#include <colane/sched/scheduler.hpp>
#include <colane/shm/lane_link.hpp>
#include <colane/shm/layout.hpp>
#include <colane/shm/shared_file.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace colane::shm {

/// What a rank's links of one lane share: the poll, which looks only at active peers, and the pool of bulk slots.
class lane_hub {
 public:
  static constexpr unsigned doorbell_bits = 64;

  lane_hub(detail::scheduler& sched, const descriptor& station_file, station& own, priority lane) noexcept;

  [[nodiscard]] detail::scheduler& sched() const noexcept { return sched_; }

  void add(lane_link& link);
  void remove(lane_link& link) noexcept;
  /// Polls `link` until it has been quiet for a while.
  void activate(lane_link& link);
  bool poll() noexcept {
    // Most polls find nothing, and each one delays whatever the other lane has.
    if (doorbell_.bits.load() != 0 || active_.size() > always_polled) return poll_all();
    bool worked = false;
    // By index, since a poll may activate another link.
    for (std::size_t i = 0; i < active_.size(); ++i) {  // NOLINT(*-loop-convert)
      if (active_[i]->needs_poll()) worked |= active_[i]->poll();
    }
    return worked;
  }
  /// Has the links that wait for room ask to be woken, or no longer.
  void announce_sleep(bool asleep) noexcept;

  std::optional<std::uint32_t> take_slot() noexcept;
  void return_slot(std::uint32_t slot) noexcept { free_slots_.push(slot); }
  [[nodiscard]] std::byte* slot_memory(std::uint32_t slot) const noexcept { return pool_[slot].data(); }

 private:
  /// So few rings are cheaper to poll than to arm.
  static constexpr std::size_t always_polled = 2;

  bool poll_all() noexcept;
  void answer_doorbell() noexcept;
  void quieten_idle() noexcept;

  detail::scheduler& sched_;
  doorbell& doorbell_;
  std::vector<lane_link*> active_;
  std::size_t next_polled_ = 0;
  unsigned polls_ = 0;
  std::array<std::vector<lane_link*>, doorbell_bits> by_bit_;

  const descriptor& file_;
  station::pool& pool_;
  std::size_t pool_offset_;
  std::uint32_t slots_made_ = 0;
  detail::fifo<std::uint32_t> free_slots_;  // so that slots follow each other, which the reader's prefetcher likes
};

}  // namespace colane::shm
