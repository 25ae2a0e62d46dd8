#pragma once

#include <colane/base/descriptor.hpp>
#include <colane/sched/reactor.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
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
  void notify_once(int number, direction way, readiness_watcher& watcher) noexcept final;
  std::optional<bool> peek() noexcept final { return unarmed_.empty() ? peek_at_kernel() : true; }
  bool poll() noexcept final;
  void sleep_until(time_point deadline) noexcept final;
  void wake() noexcept final;

 protected:
  enum class interest : std::uint8_t { input_always, input_once, output_once };

  /// Names one watch of a descriptor, so that a late event is never taken for a new one with the same number.
  struct ticket {
    int number;
    std::uint32_t serial : 24;
    interest kind : 8;
  };

  system_reactor();

  /// Calls the watcher, if it still watches. Unless `still_armed`, a lasting watch is renewed before the next wait.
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
  virtual std::optional<bool> peek_at_kernel() noexcept { return std::nullopt; }

  void readable() noexcept final;
  void arm_waiting() noexcept;
  std::uint32_t next_serial() noexcept { return ++serial_ & 0xffffff; }

  enum class state : std::uint8_t { awake, asleep, woken };
  struct watched {
    descriptor_watcher* lasting = nullptr;
    readiness_watcher* once = nullptr;
    std::uint32_t serial = 0;
  };

  [[nodiscard]] const watched* watch_of(ticket which) const noexcept;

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
