#pragma once

#include <colane/base/options.hpp>
#include <colane/core/envelope.hpp>
#include <colane/sched/loop_watch.hpp>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

namespace colane::core {

class addressed_operation;
class endpoint;
class lane_end;
class roll_call;
struct attendance;
struct call_name;

/// Logs a rank's sends and collectives that have been pending for long, and tasks that hold its core. Operations pay
/// nothing for it: each counts the sweeps that found it.
class stall_reporter final : private detail::watchdog {
 public:
  /// `holds_all` says of a collective that no member can leave it before all have arrived.
  stall_reporter(endpoint& home, const options& settings, bool (*holds_all)(const signature&));
  stall_reporter(const stall_reporter&) = delete;
  stall_reporter& operator=(const stall_reporter&) = delete;
  ~stall_reporter();

 private:
  /// A pending send, or a pending receive of a collective.
  struct sighting {
    addressed_operation* op;
    int peer;
    priority lane;
    const char* waits_for;  ///< Ranks follow it.
  };
  using sightings = std::vector<sighting>;

  bool sweep() noexcept override;
  void report(const detail::long_hold& hold) noexcept override;

  [[nodiscard]] sightings look_around() const;
  static void look_at(lane_end& lane, sightings& found);
  static call_name name_of(const sighting& part);
  void call_the_roll(const sightings& found);
  [[nodiscard]] attendance attendance_in(const call_name& asked) const;
  /// `parts` are of one collective, or are sends with one envelope.
  [[nodiscard]] std::string describe(const sightings& parts) const;
  [[nodiscard]] std::string describe_lookalikes(const sighting& stalled) const;

  endpoint& home_;
  std::chrono::seconds patience_;
  bool (*holds_all_)(const signature&);
  std::unique_ptr<roll_call> roll_;
};

}  // namespace colane::core
