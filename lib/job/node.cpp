#include <colane/job/files.hpp>
#include <colane/job/node.hpp>
#include <colane/observe/trace_writer.hpp>

namespace colane::job {

node::node(const options& settings, bootstrap& way_in, int ranks, bool pin)
    : node(settings, assemble(way_in, ranks, pin, settings)) {}

node::node(const options& settings, assembly met)
    : settings_(settings), who_(std::move(met.who)), mailboxes_(static_cast<std::size_t>(who_.us().ranks)) {
  // The most that one end of a link holds, which is while it is being made. A rank itself needs no more than that.
  constexpr std::int64_t descriptors_per_link = 12;
  allow_descriptors(descriptors_per_link * who_.us().ranks * who_.size());
  if (!settings_.trace->empty()) {
    const observe::trace_writer::part ours{to_hex(digest(to_hex(who_.job))), who_.us().host, who_.us().first_rank,
                                           who_.us().ranks};
    trace_ = std::make_unique<observe::trace_writer>(*settings_.trace, ours);
  }
  if (met.listeners.empty()) return;
  network_ = std::make_unique<control_plane>(who_, std::move(met.listeners), settings_, static_cast<recipient&>(*this));
}

node::~node() = default;

detail::tracer* node::tracer_of(int rank) const { return trace_ ? &trace_->tracer_of(rank) : nullptr; }

void node::attach(int rank, mail_slot slot) {
  const std::scoped_lock lock(mail_mutex_);
  mailbox& box = mailbox_of(rank);
  box.slot = std::move(slot);
  for (mail& item : std::exchange(box.early, {})) box.put(std::move(item));
}

void node::send(letter message) {
  who_.is_ours(message.to) ? deliver(std::move(message)) : network_->send(std::move(message));
}

void node::dial_lanes(int from, int to) {
  const std::scoped_lock lock(start_mutex_);
  if (!network_) {
    std::vector<detail::descriptor> listeners;
    listeners.push_back(address::resolve(loopback, 0).front().listen());
    roster reachable = who_;
    reachable.members.front().port = address::of(listeners.front().get()).port();
    network_ = std::make_unique<control_plane>(std::move(reachable), std::move(listeners), settings_,
                                               static_cast<recipient&>(*this));
  }
  network_->dial_lanes(from, to);
}

void node::publish(news item) {
  who_.members.size() > 1 ? network_->publish(std::move(item)) : deliver(std::make_shared<const news>(std::move(item)));
}

void node::deliver(letter message) {
  const std::scoped_lock lock(mail_mutex_);
  mailbox& box = mailbox_of(message.to);
  box.put(std::move(message));
}

// One lock for all the mailboxes, so that no rank hears of an effect before its cause.
void node::deliver(const shared_news& item) {
  const std::scoped_lock lock(mail_mutex_);
  for (mailbox& box : mailboxes_) box.put(item);
}

}  // namespace colane::job
