#pragma once

#include <colane/job/channel.hpp>

#include <list>
#include <optional>

namespace colane::job {

/// Lets in those who prove the key, and tells the log about the others.
class acceptor {
 public:
  /// Gets a newcomer with its first parcel. What it throws refuses the newcomer.
  using admission = std::function<void(std::unique_ptr<channel>, parcel)>;

  /// With `strangers_time`, newcomers are not trusted even once they have proved the key: their first parcel must come
  /// within that time, and the slowest make way when there is no room for others.
  acceptor(service& loop, const credentials& ours, admission admit, std::optional<clock::duration> strangers_time = {});

  /// Accepts from one more listening socket.
  void add(detail::descriptor listening);
  /// False once it has given up, after 10 s without a descriptor. A door for strangers never does.
  [[nodiscard]] bool listens() const noexcept { return !listening_.empty(); }
  /// Tells the log that a connection was refused, but ever more seldom.
  void log_refusal(const std::string& who, const std::string& why);

 private:
  struct newcomer {
    std::unique_ptr<channel> line;
    alarm deadline;
    std::string name;
    clock::time_point arrived = clock::now();
  };
  using place = std::list<newcomer>::iterator;

  void accept_from(watched_socket& listening);
  void examine(detail::descriptor socket);
  void admit(place who, parcel first);
  void refuse(place who, const std::string& why);
  void stop_listening();
  void make_room(watched_socket& listening);

  service& loop_;
  credentials ours_;
  admission admit_;
  std::optional<clock::duration> strangers_time_;
  std::list<watched_socket> listening_;
  std::list<newcomer> newcomers_;
  std::vector<watched_socket*> paused_;
  alarm resume_;
  std::optional<clock::time_point> failing_since_;
  std::uint64_t refusals_ = 0;
};

}  // namespace colane::job
