#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace colane {

/// One member of `options`. It reads as a `T`, and remembers whether anybody chose its value.
template <class T>
class setting {
 public:
  struct by_default {
    T value;
  };

  setting(by_default fallback) : value_(std::move(fallback.value)) {}  // NOLINT(*-explicit-*)
  template <std::convertible_to<T> Value>
  setting(Value value) : value_(static_cast<T>(std::move(value))), given_(true) {}  // NOLINT(*-explicit-*)

  operator const T&() const noexcept { return value_; }  // NOLINT(*-explicit-*)
  const T& operator*() const noexcept { return value_; }
  const T* operator->() const noexcept { return &value_; }
  [[nodiscard]] bool given() const noexcept { return given_; }

 private:
  T value_;
  bool given_ = false;
};

/// How a job runs. What is set here wins over the `COLANE_*` variable of the same name, and that over the config file.
/// `colane info` explains each setting. A default of -1 or "" means that colane works the value out.
struct options {
  using number = setting<int>;
  using flag = setting<bool>;
  using text = setting<std::string>;

  number ranks = number::by_default{-1};
  number rank = number::by_default{-1};
  number size = number::by_default{-1};
  flag pin = flag::by_default{true};
  /// Bootstrap through the caller: copies every rank's `mine` into `all`, in rank order. All have the same size.
  std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)> allgather{};
  text rendezvous = text::by_default{};
  text key = text::by_default{};
  text job = text::by_default{};
  number startup_timeout_s = number::by_default{300};
  text interfaces = text::by_default{};
  text transports = text::by_default{"shm,verbs,tcp"};

  number sl = number::by_default{0};
  number high_priority_sl = number::by_default{-1};
  number traffic_class = number::by_default{-1};
  number high_priority_traffic_class = number::by_default{-1};
  text device = text::by_default{};
  number gid_index = number::by_default{-1};

  text reactor = text::by_default{"auto"};
  number spin_us = number::by_default{500};
  number high_burst_us = number::by_default{1000};
  number queue_delay_us = number::by_default{100};
  number stall_report_s = number::by_default{60};
  number hold_report_ms = number::by_default{100};
  text trace = text::by_default{};
  number max_pending = number::by_default{1 << 24};

  number socket_leaders_from = number::by_default{16};
  number host_radix = number::by_default{8};
  number team_cache = number::by_default{16};
  text config = text::by_default{};
  text tune = text::by_default{};
};

}  // namespace colane
