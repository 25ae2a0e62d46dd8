#include <colane/base/error.hpp>
#include <colane/sched/system_reactor.hpp>

#include <sys/eventfd.h>

namespace colane::detail {

std::unique_ptr<system_reactor> make_reactor(std::string_view name) {
  std::unique_ptr<system_reactor> made;
  std::string reason = "the reactor setting asks for it";
  if (name == "io_uring") {
    made = make_uring_reactor();
  } else if (name == "asio") {
    made = make_asio_reactor();
  } else if (name == "auto") {
    try {
      made = make_uring_reactor();
      reason = "the kernel allows it";
    } catch (const error& failure) {
      made = make_asio_reactor();
      reason = failure.text();
    }
  } else {
    throw error(errc::invalid_argument,
                "the setting reactor (COLANE_REACTOR) must be auto, io_uring or asio, not '" + std::string(name) + "'");
  }
  made->reason_ = std::move(reason);
  return made;
}

system_reactor::system_reactor()
    : bell_(descriptor::checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "making an eventfd")) {
  watch(bell_.get(), *this);
}

void system_reactor::watch(int number, descriptor_watcher& watcher) {
  if (number < 0 || watched_.contains(number)) {
    throw error(errc::invalid_argument, "descriptor " + std::to_string(number) + " is invalid or watched already");
  }
  const std::uint32_t serial = next_serial();
  unarmed_.push_back({number, serial, interest::input_always});
  watched_[number] = {.lasting = &watcher, .serial = serial};
}

void system_reactor::notify_once(int number, direction way, readiness_watcher& watcher) noexcept {
  watched& entry = watched_[number];
  if (entry.once == nullptr) entry = {.once = &watcher, .serial = next_serial()};
  unarmed_.push_back({number, entry.serial, way == direction::in ? interest::input_once : interest::output_once});
}

void system_reactor::unwatch(int number) noexcept {
  const auto entry = watched_.extract(number);
  if (!entry) return;
  const std::uint32_t serial = entry.mapped().serial;
  if (entry.mapped().lasting != nullptr) {
    disarm({number, serial, interest::input_always});
  } else {
    disarm({number, serial, interest::input_once});
    disarm({number, serial, interest::output_once});
  }
}

bool system_reactor::poll() noexcept {
  arm_waiting();
  collect();
  return std::exchange(delivered_, false);
}

void system_reactor::sleep_until(time_point deadline) noexcept {
  arm_waiting();
  if (state_.exchange(state::asleep) != state::woken) block(deadline);
  // An exchange, so that what a waker wrote before its `wake` is seen from here on.
  state_.exchange(state::awake);
  collect();  // the next `poll` says whether there was anything
}

void system_reactor::wake() noexcept {
  if (state_.exchange(state::woken) == state::asleep) (void)::eventfd_write(bell_.get(), 1);
}

void system_reactor::readable() noexcept {
  eventfd_t rings = 0;
  (void)::eventfd_read(bell_.get(), &rings);
}

void system_reactor::deliver(ticket which, bool still_armed) noexcept {
  const watched* const entry = watch_of(which);
  if (entry == nullptr) return;
  delivered_ = true;
  if (which.kind == interest::input_always) {
    if (!still_armed) unarmed_.push_back(which);
    entry->lasting->readable();
  } else {
    entry->once->ready(which.kind == interest::input_once ? direction::in : direction::out);
  }
}

void system_reactor::arm_waiting() noexcept {
  for (const ticket which : unarmed_) {
    if (watch_of(which) != nullptr) arm(which);
  }
  unarmed_.clear();
}

const system_reactor::watched* system_reactor::watch_of(ticket which) const noexcept {
  const auto found = watched_.find(which.number);
  return found != watched_.end() && found->second.serial == which.serial ? &found->second : nullptr;
}

}  // namespace colane::detail
