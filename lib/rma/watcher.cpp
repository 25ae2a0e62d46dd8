#include <colane/rma/watcher.hpp>
#include <colane/rma/window_state.hpp>

#include <algorithm>

namespace colane::rma {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds first_interval = 100us;
// Each waking costs some tens of microseconds, so this keeps an idle rank well under 1% of a core.
constexpr std::chrono::nanoseconds longest_interval = 16ms;

}  // namespace

detail::progress watch::start(detail::waiter& starter) noexcept {
  return start_with(starter, [&] {
    window_state::check_exists(window_);
    if (reads_element_) window_->check_range(window_->rank(), offset_, 1);
    if (!look(window_->released() ? closed_window() : window_->trouble())) window_->watches().add(*this, starter.level);
  });
}

void watch::cancel() noexcept {
  if (!pending()) return;
  unlink();
  window_->watches().stop_if_idle();
  fail(detail::cancellation());
}

bool watch::look(const std::exception_ptr& trouble) noexcept {
  std::exception_ptr failure;
  try {
    if (!holds()) {
      if (!trouble) return false;
      failure = trouble;
    }
  } catch (...) {
    failure = std::current_exception();
  }
  unlink();
  failure ? fail(failure) : succeed();
  return true;
}

void watcher::add(watch& added, priority level) {
  if (!running_) sched_.add_source(*this);
  running_ = true;
  watches_[level].push_back(added);
  interval_ = first_interval;
  sched_.timers().remove(*this);
  sched_.timers().add(*this, sched_.now() + interval_);
}

bool watcher::poll(priority lane) noexcept {
  detail::intrusive_list<watch>& list = watches_[lane];
  if (list.empty()) return false;
  const std::exception_ptr& trouble = window_.trouble();
  bool ended = false;
  // What a turn has no time for comes first in the next. The last look before sleeping leaves out nothing.
  for (const watch* const last = &list.back();;) {
    watch& next = list.pop_front();
    list.push_back(next);
    ended |= next.look(trouble);
    sched_.charge();
    if (&next == last || !(asleep_ || sched_.turn_left())) break;
  }
  if (ended) stop_if_idle();
  return ended;
}

void watcher::arm() noexcept {
  asleep_ = true;
  window_.announce_sleep(true);
}

void watcher::disarm() noexcept {
  if (std::exchange(asleep_, false)) window_.announce_sleep(false);
}

void watcher::expired() noexcept {
  interval_ = std::min(2 * interval_, longest_interval);
  sched_.timers().add(*this, sched_.now() + interval_);
  look_at_all(window_.trouble());
}

void watcher::end_all(const std::exception_ptr& failure) noexcept { look_at_all(failure); }

void watcher::look_at_all(const std::exception_ptr& trouble) noexcept {
  for (const priority lane : lanes) {
    for (watch& each : watches_[lane]) each.look(trouble);
  }
  stop_if_idle();
}

void watcher::stop_if_idle() noexcept {
  if (watches_.normal.empty() && watches_.high.empty()) stop();
}

void watcher::stop() noexcept {
  if (!std::exchange(running_, false)) return;
  disarm();
  sched_.remove_source(*this);
  sched_.timers().remove(*this);
}

}  // namespace colane::rma
