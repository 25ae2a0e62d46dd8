#pragma once

#include <colane/base/intrusive_list.hpp>
#include <colane/sched/operation.hpp>
#include <colane/sched/scheduler.hpp>

#include <chrono>
#include <cstddef>
#include <exception>

namespace colane::rma {

class window_state;

/// Waits until something holds of a window. It fails if the window's team is in trouble first.
class watch : public detail::leaf_operation, public detail::list_hook {
 public:
  detail::progress start(detail::waiter& starter) noexcept;
  void cancel() noexcept;

 protected:
  /// `window` is null if the handle was empty. `offset` is the element that `holds` reads, if any.
  watch(window_state* window, const std::size_t* offset) noexcept
      : window_(window), offset_(offset != nullptr ? *offset : 0), reads_element_(offset != nullptr) {}
  watch(watch&&) noexcept = default;
  virtual ~watch() = default;

  window_state* window_;
  std::size_t offset_;

 private:
  friend class watcher;

  virtual bool holds() = 0;
  /// Ends the operation if the condition holds, or else if there is `trouble`. Returns whether it ended.
  bool look(const std::exception_ptr& trouble) noexcept;

  bool reads_element_;
};

/// Looks after one window's watches. Stores by other processors and by adapters announce themselves to nobody, so it
/// looks on every pass of the loop, and wakes a sleeping loop at growing intervals.
class watcher final : private detail::event_source, private detail::timer {
 public:
  watcher(detail::scheduler& sched, window_state& window) noexcept : sched_(sched), window_(window) {}
  watcher(const watcher&) = delete;
  watcher& operator=(const watcher&) = delete;
  ~watcher() { stop(); }

  void add(watch& added, priority level);
  /// A watch has ended.
  void stop_if_idle() noexcept;
  /// Gives every watch a last look, and fails the rest.
  void end_all(const std::exception_ptr& failure) noexcept;

 private:
  bool poll(priority lane) noexcept override;
  void arm() noexcept override;
  void disarm() noexcept override;
  void expired() noexcept override;
  void look_at_all(const std::exception_ptr& trouble) noexcept;
  void stop() noexcept;

  detail::scheduler& sched_;
  window_state& window_;
  per_lane<detail::intrusive_list<watch>> watches_;
  std::chrono::nanoseconds interval_{};
  bool running_ = false;
  bool asleep_ = false;
};

}  // namespace colane::rma
