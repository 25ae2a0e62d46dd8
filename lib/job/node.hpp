#pragma once

#include <colane/job/control_plane.hpp>

#include <memory>
#include <mutex>
#include <variant>
#include <vector>

namespace colane::detail {
class tracer;
}

namespace colane::observe {
class trace_writer;
}

namespace colane::job {

/// What a process's ranks share: the roster, and the way to each other and to other processes. Any thread may call it.
/// A job of one process has no service thread unless its ranks link over TCP.
class node final : private recipient {
 public:
  using mail = std::variant<letter, shared_news>;
  /// Called on any thread, in order, with a lock held.
  using mail_slot = std::function<void(mail)>;

  /// Meets the other processes. `settings` are resolved.
  node(const options& settings, bootstrap& way_in, int ranks, bool pin);
  ~node();

  [[nodiscard]] const options& settings() const noexcept { return settings_; }
  [[nodiscard]] const roster& who() const noexcept { return who_; }
  /// Null unless the `trace` setting names a file.
  [[nodiscard]] detail::tracer* tracer_of(int rank) const;

  /// Passes on what has come for one of our ranks, and all that comes later.
  void attach(int rank, mail_slot slot);
  void send(letter message);
  void dial_lanes(int from, int to);
  void publish(news item);

 private:
  struct mailbox {
    mail_slot slot;
    std::vector<mail> early;

    void put(mail item) { slot ? slot(std::move(item)) : early.push_back(std::move(item)); }
  };

  node(const options& settings, assembly met);
  void deliver(letter message) override;
  void deliver(const shared_news& item) override;
  mailbox& mailbox_of(int rank) { return mailboxes_.at(static_cast<std::size_t>(rank - who_.us().first_rank)); }

  const options settings_;
  const roster who_;
  std::unique_ptr<observe::trace_writer> trace_;
  std::mutex mail_mutex_;
  std::vector<mailbox> mailboxes_;
  std::mutex start_mutex_;
  std::unique_ptr<control_plane> network_;
};

}  // namespace colane::job
