#pragma once

#include <colane/base/descriptor.hpp>
#include <colane/sched/reactor.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace colane::detail {

class system_reactor;

/// Makes the reactor that the `reactor` setting names: "io_uring", "asio", or "auto" for the first that works.
std::unique_ptr<system_reactor> make_reactor(std::string_view name);

/// A reactor on the real clock and real descriptors. It starts no thread. The kernel is asked to watch only from `poll`
/// and `sleep_until`, so one thread may set it up and another drive it.
class system_reactor : public reactor, private descriptor_watcher {
 public:
  /// "io_uring" or "asio".
  [[nodiscard]] virtual std::string_view name() const noexcept = 0;
  /// Why this one is in use.
  [[nodiscard]] const std::string& reason() const noexcept { return reason_; }

  void watch(int number, descriptor_watcher& watcher) final;
  void unwatch(int number) noexcept final;
  bool poll() noexcept final;
  void sleep_until(time_point deadline) noexcept final;
  void wake() noexcept final;

 protected:
  /// Names one call of `watch`, so that a late event is never taken for a new descriptor with the same number.
  struct ticket {
    int number;
    std::uint32_t serial;
  };

  system_reactor();

  /// Calls the watcher, if it still watches. Unless `still_armed`, the descriptor is armed again before the next wait.
  void deliver(ticket which, bool still_armed) noexcept;

 private:
  friend std::unique_ptr<system_reactor> make_reactor(std::string_view name);

  virtual void arm(ticket which) noexcept = 0;
  /// Afterwards the kernel holds no reference to the descriptor. It may never have been armed.
  virtual void disarm(ticket which) noexcept = 0;
  /// Blocks until there may be something to deliver, or until `deadline`.
  virtual void block(time_point deadline) noexcept = 0;
  /// Delivers what has happened, without blocking.
  virtual void collect() noexcept = 0;

  void readable() noexcept final;
  void arm_waiting() noexcept;
  descriptor_watcher* watcher_of(ticket which) const noexcept;

  enum class state : std::uint8_t { awake, asleep, woken };
  struct watched {
    descriptor_watcher* watcher;
    std::uint32_t serial;
  };

  std::unordered_map<int, watched> watched_;
  std::vector<ticket> unarmed_;
  std::uint32_t serial_ = 0;
  bool delivered_ = false;
  descriptor bell_;
  std::atomic<state> state_ = state::awake;
  std::string reason_;
};

std::unique_ptr<system_reactor> make_uring_reactor();
std::unique_ptr<system_reactor> make_asio_reactor();

}  // namespace colane::detail
