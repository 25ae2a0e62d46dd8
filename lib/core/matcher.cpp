#include <colane/core/endpoint.hpp>
#include <colane/core/group_table.hpp>
#include <colane/core/lane_end.hpp>
#include <colane/core/matcher.hpp>

namespace colane::core {

void matcher::post(receive_operation& receive) {
  if ((!unmatched_.empty() || home_.troubled()) && settle_at_once(receive)) return;
  if (posted_.size() >= home_.limits().max_pending && receive.call_ == nullptr) [[unlikely]]
    home_.reject_pending("receives");
  posted_.add(receive);
  tell_watchers(receive, +1);
}

void matcher::repost(receive_operation& receive) noexcept {
  receive.matched_ = false;
  if (receive.cancel_asked_) return receive.fail(detail::cancellation());
  if (settle_at_once(receive)) return;
  posted_.restore(receive);
  tell_watchers(receive, +1);
}

void matcher::cancel(receive_operation& receive) noexcept {
  receive.cancel_asked_ = true;
  if (receive.matched_) return;
  unpost(receive);
  receive.fail(detail::cancellation());
}

[[gnu::noinline]] bool matcher::settle_at_once(receive_operation& receive) noexcept {
  if (unmatched_message* const message = unmatched_.find(receive.key)) {
    if (receive.order == 0) receive.order = posted_.next_order();
    if (message->transfer && home_.has_lost(message->head.label.source)) {
      // Its payload will never come. It kept its place, so that no later message would be taken for it.
      receive.fail(home_.loss_of(message->head.label.source));
    } else if (message->transfer) {
      message->came_by->downloads.accept(receive, message->head, *message->transfer);
    } else {
      deliver(receive, message->head, message->data());
    }
    discard(*message);
    return true;
  }
  if (!home_.troubled()) [[likely]]
    return false;
  std::exception_ptr doom = receive.doom();
  if (!doom) return false;
  receive.fail(std::move(doom));
  return true;
}

void matcher::on_message(lane_end& from, const message_head& head, detail::const_bytes data) noexcept {
  from.ledger.arrived.add(data.size());
  if (receive_operation* const receive = claim(head.label)) [[likely]] {
    deliver(*receive, head, data);
    from.ledger.repay(head.label.space, data.size());
  } else {
    keep(from, head, data, std::nullopt);
  }
}

void matcher::on_announcement(lane_end& from, const message_head& head, std::uint64_t transfer) noexcept {
  if (receive_operation* const receive = claim(head.label)) {
    from.downloads.accept(*receive, head, transfer);
    from.ledger.repay(head.label.space, 0);
  } else if (unmatched_message* const kept = keep(from, head, {}, transfer)) {
    from.downloads.park(*kept);
  }
}

bool matcher::on_offer(lane_end& from, const message_head& head, std::uint64_t transfer, bool overtakes) noexcept {
  receive_operation* const receive = posted_.find(head.label);
  // A receive of any tag must get the sender's earliest message.
  if (receive == nullptr || (overtakes && receive->key.ignores(envelope::ignores_tag))) return false;
  unpost(*receive);
  from.downloads.accept(*receive, head, transfer);
  return true;
}

void matcher::discard(unmatched_message& message) noexcept {
  lane_end& from = *message.came_by;
  from.ledger.release(message.head.label.space, message.data().size());
  if (message.transfer) from.downloads.unpark(message);
  unmatched_.erase(message);
}

void matcher::discard_doomed() noexcept {
  for (unmatched_message* message : unmatched_.all()) {
    if (home_.groups().has_ended(message->head.label.space)) discard(*message);
  }
}

void matcher::fail_doomed() noexcept {
  for (receive_operation* receive : posted_.all()) {
    if (std::exception_ptr doom = receive->doom()) {
      unpost(*receive);
      receive->fail(std::move(doom));
    }
  }
}

[[gnu::always_inline]] inline receive_operation* matcher::claim(const envelope& arrived) noexcept {
  receive_operation* const receive = posted_.find(arrived);
  if (receive != nullptr) unpost(*receive);
  return receive;
}

[[gnu::always_inline]] inline void matcher::unpost(receive_operation& receive) noexcept {
  posted_.remove(receive);
  tell_watchers(receive, -1);
}

inline void matcher::tell_watchers(const receive_operation& receive, int change) noexcept {
  for (credit_ledger* ledger : watchers_) ledger->on_receive_change(receive.key, change);
}

[[gnu::always_inline]] inline void matcher::deliver(receive_operation& receive, const message_head& head,
                                                    detail::const_bytes data) noexcept {
  const detail::urgency when = receive.urgency_on(head.label.lane);
  if (std::exception_ptr refusal = receive.admit(head)) [[unlikely]]
    return receive.fail(std::move(refusal), when);
  if (!data.empty()) receive.take(0, data, data.size());
  home_.sched().charge(data.size());
  receive.record(head);
  receive.succeed(when);
}

[[gnu::noinline]] unmatched_message* matcher::keep(lane_end& from, const message_head& head, detail::const_bytes data,
                                                   std::optional<std::uint64_t> transfer) noexcept {
  home_.sched().charge(data.size());
  if (home_.groups().has_ended(head.label.space)) {
    from.ledger.repay(head.label.space, data.size());
    return nullptr;
  }
  if (!from.ledger.hold(head.label.space, data.size())) return nullptr;
  return &unmatched_.add(head, from, data, transfer);
}

}  // namespace colane::core
