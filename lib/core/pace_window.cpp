#include <colane/core/pace_window.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

namespace colane::core {
namespace {

using namespace std::chrono_literals;

// The first window grows with a round trip beyond `far`, where each doubling takes long.
constexpr double first_window = 4 * pace_window::least_chunk;
constexpr std::chrono::nanoseconds far = 4ms;
constexpr double widest_window = 1 << 30;
constexpr std::size_t least_echoes_per_round = 6;
constexpr double first_cut = 0.75;  // at most, since one slow round may be a hiccup
constexpr double further_cut = 0.25;
constexpr double coasting_cut = 0.875;
constexpr double wary_growth = 1.125;
constexpr unsigned calm_rounds_before_doubling = 4;

// The window extends by this part of what waits on the way back, up to so many tolerances. All of it would oscillate.
constexpr double extension_share = 2.0 / 3;
constexpr double most_tolerances_back = 3;
constexpr double forgetfulness = 1.0 / 128;  // of a tolerance for each echo, since the clocks drift

// Parts of the path's own round trip, and of the delay that others cause, that the lane may add to the target.
constexpr double distance_share = 1.0 / 16;
constexpr double modest_share = 1.0 / 64;
// Others who keep a queue of so many targets for so long are not yielding, and would starve the lane.
constexpr double crowded_targets = 32;
constexpr std::chrono::nanoseconds crowd_endurance = 1s;
constexpr double assertive_share = 1.0 / 4;

// A drain idles the path for up to a round trip.
constexpr unsigned most_surveys = 5;
// Here the distance outweighs a usual queue, and a window's slow steps would cost rate. It may have been a queue,
// though.
constexpr std::chrono::nanoseconds too_far = 30ms;
constexpr double round_trips_between_surveys = 400;
constexpr unsigned rounds_between_drains = 12;
constexpr unsigned rounds_between_early_drains = 2;
constexpr double round_trips_between_drains = 32;
constexpr std::chrono::nanoseconds time_between_drains = 5ms;
constexpr double worst_clock_drift = 5e-4;

constexpr std::chrono::nanoseconds least_patience = 100ms;
constexpr std::chrono::nanoseconds most_patience = 2s;
constexpr std::chrono::nanoseconds free_rate_span = 100ms;

double ticks(std::chrono::nanoseconds length) { return static_cast<double>(std::max(length, 1ns).count()); }
std::chrono::nanoseconds length_of(double ticks) { return std::chrono::nanoseconds(std::llround(ticks)); }

}  // namespace

void pace_window::engage() noexcept {
  if (mode_ == mode::free) start(floor_.round_trip);
}

void pace_window::start(double round_trip) noexcept {
  mode_ = mode::capping;
  while (!probes_.empty()) probes_.pop();
  probed_ = landed_ = sent_;
  floor_ = last_round_ = {};
  surveys_ = 0;
  tolerance_ = ticks(target_);
  floor_probe_ = 0;
  draining_ = coasting_ = floor_is_settled_ = false;
  rate_ = 0;
  extension_ = 0;
  quickest_return_ = HUGE_VAL;
  be_patient(round_trip);
  resize(first_window);
}

void pace_window::note_time(time_point now) noexcept {
  if (mode_ == mode::distant && ticks(now - drained_at_) > round_trips_between_surveys * base_) mode_ = mode::free;
  auto& [older, newer] = free_marks_;
  if (now - newer.when > free_rate_span) older = std::exchange(newer, {sent_, now});
  if (now - older.when > 4 * free_rate_span) older = newer;
  // Over a shorter time it would be the rate at which buffers fill.
  free_rate_ = static_cast<double>(sent_ - older.bytes) / ticks(std::max(now - older.when, free_rate_span));
}

// Sending

// Two frames always fit, or the path would idle while each is acknowledged.
bool pace_window::has_room(std::size_t size) noexcept {
  if (draining_ || (probes_.size() == most_probes && !coasting_)) return false;
  if (in_flight() + size > std::max(window_, 2 * size) + extension_) {
    round_.held_back = true;
    return false;
  }
  round_.most_in_flight = std::max(round_.most_in_flight, in_flight() + size);
  return coasting_ || sent_ == probed_ || sent_ - probed_ + size <= chunk_;
}

bool pace_window::admits(std::size_t size) noexcept {
  round_.longest_frame = std::max(round_.longest_frame, size);
  return has_room(size);
}

std::size_t pace_window::room(std::size_t size) noexcept {
  if (!has_room(std::min(size, chunk_ / 2))) return 0;
  const std::size_t left =
      std::min(window_ + extension_ - in_flight(), coasting_ ? chunk_ : chunk_ - (sent_ - probed_));
  return size <= left ? size : left / 1024 * 1024;
}

bool pace_window::has_drained() const noexcept {
  return draining_ && floor_probe_ == 0 && in_flight() <= drained_below_;
}

bool pace_window::wants_probe() const noexcept {
  if (!caps() || coasting_ || probes_.size() == most_probes) return false;
  return sent_ != probed_ || has_drained();
}

std::uint64_t pace_window::probe(time_point now) noexcept {
  ++numbered_;
  if (has_drained()) {
    draining_ = !knows_floor();
    floor_probe_ = numbered_;
  }
  if (probes_.empty()) heard_at_ = now;
  probes_.push({probed_ = sent_, now});
  return numbered_;
}

// Listening

void pace_window::on_echo(std::uint64_t number, std::int64_t their_clock, time_point now) noexcept {
  if (mode_ == mode::free || mode_ == mode::distant || number > numbered_ || numbered_ - number >= probes_.size())
    return;
  while (numbered_ - number + 1 < probes_.size()) probes_.pop();
  const mark echoed = probes_.pop();
  const delay seen{.outward = static_cast<double>(their_clock) - ticks(echoed.when.time_since_epoch()),
                   .round_trip = ticks(now - echoed.when)};
  base_ = base_ > 0 ? std::min(base_, seen.round_trip) : seen.round_trip;
  if (mode_ == mode::unanswered) return start(seen.round_trip);
  landed_ = std::max(landed_, echoed.bytes);
  heard_at_ = now;
  coasting_ = false;
  extend(seen);
  // Chunks leave a queue one by one, but a peer that comes back finds several at once.
  const double gap = static_cast<double>(their_clock) - std::exchange(last_arrival_, static_cast<double>(their_clock));
  round_.peer_was_away |= 4 * gap * rate_ < static_cast<double>(chunk_);

  if (!knows_floor()) {
    if (surveys_ == 0 || (floor_probe_ != 0 && number >= floor_probe_)) survey(seen, now);
  } else if (floor_probe_ != 0) {
    if (number >= floor_probe_) on_floor(seen, now);
  } else if (!draining_ && number >= round_.first_probe) {
    add_to_round(seen, now);
  }
}

// Without this, bulk in both directions ties the two windows together, and the smaller one leaves its path idle.
void pace_window::extend(delay seen) noexcept {
  const double way_back = seen.round_trip - seen.outward;
  quickest_return_ = std::min(quickest_return_ + tolerance_ * forgetfulness, way_back);
  const double queued = round_.reads ? 0 : std::min(way_back - quickest_return_, most_tolerances_back * tolerance_);
  extension_ = static_cast<std::size_t>(rate_ * queued * extension_share);
}

pace_window::time_point pace_window::deadline() const noexcept {
  if (!caps() || probes_.empty()) return time_point::max();
  const time_point last_hope = heard_at_ + patience_;
  if (rate_ == 0) return last_hope;
  const nanoseconds chunk_time = length_of(static_cast<double>(std::max(chunk_, round_.longest_frame)) / rate_);
  const time_point due = coasting_ ? coasted_to_ : heard_at_ + length_of(std::ranges::min(prompt_) + 2 * tolerance_);
  return std::min(last_hope, due + chunk_time);
}

// A peer that computes sends no echoes, though its kernel or adapter takes the bytes. The lane goes on at its last
// rate, and after a long time with no cap, so that it never depends on an echo.
void pace_window::on_silence(time_point now) noexcept {
  if (now >= heard_at_ + patience_) {
    mode_ = mode::unanswered;
    return;
  }
  const double due = coasting_ ? std::ceil(rate_ * ticks(now - coasted_to_)) : static_cast<double>(chunk_);
  landed_ = std::min(sent_, landed_ + static_cast<std::uint64_t>(due));
  coasted_to_ = now;
  coasting_ = round_.coasted = true;
  draining_ = false;
}

void pace_window::be_patient(double round_trip) noexcept {
  patience_ = std::clamp(length_of(3 * round_trip), least_patience, most_patience);
}

// Rounds

// A chunk takes half of the tolerance to cross the bottleneck.
double pace_window::chunks_per_window() const noexcept {
  const double round_trip = std::max(floor_.round_trip + tolerance_, last_round_.round_trip);
  return std::clamp(2 * round_trip / tolerance_, 2.0, 0.75 * most_probes);
}

double pace_window::excess(delay seen, delay over) const noexcept {
  return round_.reads ? seen.round_trip - over.round_trip : seen.outward - over.outward;
}

void pace_window::resize(double bytes) noexcept {
  window_ = static_cast<std::size_t>(std::clamp(bytes, 2.0 * least_chunk, widest_window));
  chunk_ = window_ / std::min(static_cast<std::size_t>(chunks_per_window()), window_ / least_chunk);
}

void pace_window::begin_round(time_point now) noexcept {
  round_ = {.began = {landed_, now}, .first_probe = numbered_ + 1};
}

void pace_window::add_to_round(delay seen, time_point now) noexcept {
  for (std::size_t place = 0; place < round_.quickest.size() && place <= round_.echoes; ++place) {
    delay& held = round_.quickest[place];
    if (place == round_.echoes || excess(seen, held) < 0) std::swap(seen, held);
  }
  if (++round_.echoes >= std::max(least_echoes_per_round, window_ / chunk_)) end_round(now);
}

// The third quickest echo counts. The slow ones may have met a busy peer, and the first of a burst meets no queue.
void pace_window::end_round(time_point now) noexcept {
  last_round_ = round_.coasted ? round_.quickest.front() : round_.quickest.back();
  prompt_ = {round_.quickest.front().round_trip, prompt_[0]};
  be_patient(last_round_.round_trip);
  if (round_.held_back && !round_.coasted) {
    const double rate = static_cast<double>(landed_ - round_.began.bytes) / ticks(now - round_.began.when);
    rate_ += (rate - rate_) / (rate_ == 0 ? 1 : 8);
  }

  const auto window = static_cast<double>(window_);
  const double queue = excess(last_round_, floor_);
  const double scale = std::max(1 + (tolerance_ - queue) / last_round_.round_trip, was_cut_ ? further_cut : first_cut);
  const double used = round_.held_back ? window : std::min(window, static_cast<double>(round_.most_in_flight + chunk_));
  // A probe waits for its own chunk however little is in flight, so one that is longer than planned is allowed for.
  const auto longest = static_cast<double>(std::max(round_.longest_frame, least_chunk));
  const double ideal = used * scale + std::max(0.0, longest - window / chunks_per_window());
  // Coasting too fast makes a queue, and so the next silence.
  if (round_.coasted && !round_.peer_was_away && queue > 2 * tolerance_) rate_ *= coasting_cut;
  was_cut_ = scale < 1 && ideal < window * wary_growth * first_cut;
  calm_rounds_ = queue < tolerance_ * 5 / 8 ? calm_rounds_ + 1 : 0;
  if (queue < -tolerance_) {
    // The floor held a queue that others have since given up. The rate stays as it is until a drain shows the new one.
    resize(window * std::min(1.0, last_round_.round_trip / (floor_.round_trip + tolerance_)));
    drains_.fill(last_round_);
    set_floor(now);
    calm_rounds_ = 0;
    floor_is_settled_ = false;
    rounds_since_drain_ = rounds_between_early_drains;
  } else if (round_.held_back) {
    resize(calm_rounds_ > calm_rounds_before_doubling ? 2 * window : std::min(ideal, wary_growth * window));
  } else if (scale < 1) {
    resize(std::min(ideal, window));
  }

  ++rounds_since_drain_;
  const nanoseconds interval = std::max(time_between_drains, length_of(round_trips_between_drains * base_));
  if (floor_is_settled_ ? rounds_since_drain_ >= rounds_between_drains && now - drained_at_ >= interval
                        : rounds_since_drain_ >= rounds_between_early_drains) {
    begin_drain();
  }
  begin_round(now);
}

// Drains

// What fits on the wire itself can stay in flight, which on a long path is nearly all.
void pace_window::begin_drain() noexcept {
  const double on_the_wire = static_cast<double>(window_) * std::min(1.0, base_ / last_round_.round_trip) * 7 / 8;
  const bool partly = floor_is_settled_ && on_the_wire > 4.0 * static_cast<double>(chunk_);
  drained_below_ = partly ? static_cast<std::size_t>(on_the_wire) : 0;
  draining_ = true;
}

// At first nothing is sent until the round trip stops falling, so that senders which begin together all see it empty.
void pace_window::survey(delay seen, time_point now) noexcept {
  const bool falling = surveys_ == 0 || seen.round_trip < drains_[0].round_trip - tolerance_ - base_ * distance_share;
  if (falling || seen.round_trip < drains_[0].round_trip) drains_.fill(seen);
  be_patient(seen.round_trip);
  floor_probe_ = drained_below_ = 0;
  draining_ = falling && ++surveys_ < most_surveys;
  if (draining_) return;
  uncrowded_at_ = now;
  set_floor(now);
  if (base_ >= ticks(too_far)) {
    mode_ = mode::distant;
    return;
  }
  last_round_ = floor_;
  prompt_.fill(floor_.round_trip);
  calm_rounds_ = calm_rounds_before_doubling;
  floor_is_settled_ = true;
  resize(
      std::max(free_rate_ * floor_.round_trip, first_window * std::clamp(floor_.round_trip / ticks(far), 1.0, 16.0)));
  begin_round(now);
}

void pace_window::on_floor(delay seen, time_point now) noexcept {
  const bool stale = ticks(now - drained_at_) * worst_clock_drift > tolerance_;
  const bool excessive = !stale && excess(last_round_, seen) > 2 * tolerance_;
  if (excessive) {
    // Those who share the queue hold too much of it too. If each waited for the others to go first, none would.
    const double foreign = (seen.round_trip - base_) / 2;
    seen = {seen.outward - foreign, seen.round_trip - foreign};
  }
  const bool fell = excessive && excess(seen, floor_) < 0;
  drains_ = stale || fell ? std::array{seen, seen, seen} : std::array{seen, drains_[0], drains_[1]};
  floor_is_settled_ = !fell;
  set_floor(now);
  floor_probe_ = 0;
  begin_round(now);
}

void pace_window::set_floor(time_point now) noexcept {
  auto sorted = drains_;
  std::ranges::sort(sorted, {}, &delay::outward);
  floor_ = {sorted[1].outward, std::ranges::min(drains_, {}, &delay::round_trip).round_trip};
  rounds_since_drain_ = 0;
  drained_at_ = now;

  const double foreign = floor_.round_trip - base_;
  const double own = ticks(target_) + base_ * distance_share;
  if (foreign < crowded_targets * own) uncrowded_at_ = now;
  tolerance_ = own + foreign * (now - uncrowded_at_ > crowd_endurance ? assertive_share : modest_share);
}

}  // namespace colane::core
