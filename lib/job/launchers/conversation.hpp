#pragma once

#include <colane/base/descriptor.hpp>

#include <chrono>
#include <string>
#include <string_view>

namespace colane::job {

using start_clock = std::chrono::steady_clock;

/// A stream socket to a launcher, used by blocking calls. They throw, naming `partner`, if it hangs up or stays silent.
class conversation {
 public:
  conversation(detail::descriptor socket, std::string partner);
  static conversation dial(const std::string& host_and_port, const std::string& partner);

  void say(std::string_view bytes);
  std::string hear(std::size_t size);
  /// Without its end.
  std::string hear_line();
  /// Whether there is something to hear by then.
  bool speaks_by(start_clock::time_point deadline);

  [[nodiscard]] int socket() const noexcept { return socket_.get(); }

 private:
  void hear_more();
  void await(short event) const;

  detail::descriptor socket_;
  std::string partner_;
  std::string heard_;
};

}  // namespace colane::job
