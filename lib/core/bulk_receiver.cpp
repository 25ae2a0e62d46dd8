#include <colane/core/bulk_receiver.hpp>
#include <colane/core/endpoint.hpp>
#include <colane/core/group_table.hpp>
#include <colane/core/lane_end.hpp>
#include <colane/core/matcher.hpp>

#include <algorithm>

namespace colane::core {

void bulk_receiver::park(unmatched_message& message) noexcept {
  parked_.emplace(message.transfer.value_or(0), &message);
}

void bulk_receiver::unpark(const unmatched_message& message) noexcept { parked_.erase(message.transfer.value_or(0)); }

void bulk_receiver::accept(receive_operation& receive, const message_head& head, std::uint64_t transfer) noexcept {
  receive.matched_ = true;
  download& added = downloads_[transfer];
  added.receive = &receive;
  added.head = head;
  added.transfer = transfer;
  added.refusal = receive.admit(head);
  added.senders_share = added.refusal ? 0 : head.size;
  wire::acceptance answer{.size = added.senders_share};
  if (answer.size != 0 && receive.sink_ == nullptr && lane_.home.limits().trusted) {
    if (const auto key = lane_.link().expose({receive.destination_, head.size})) {
      added.exposed = true;
      answer.writable = 1;
      answer.destination = *key;
    }
  }
  lane_.writer.send_control(wire::label(wire::kind::accept, transfer), detail::bytes_of_value(answer));
}

void bulk_receiver::on_withdraw(std::uint64_t transfer) noexcept {
  const auto parked = parked_.find(transfer);
  const auto found = downloads_.find(transfer);
  if (parked == parked_.end() && found == downloads_.end()) return;  // declined, or its group has ended
  const space_id space = (parked != parked_.end() ? parked->second->head : found->second.head).label.space;
  // A collective that withdraws a message is about to revoke its team.
  if (space == space_of(key_of(space), true) && lane_.home.limits().trusted && !lane_.home.groups().has_ended(space)) {
    return on_revoked(transfer, space);
  }
  if (parked != parked_.end()) return lane_.home.matching().discard(*parked->second);
  if (found->second.begun) return lane_.reject("it withdrew a message that it had begun to send");
  // Each round of announcing and withdrawing leaves an acceptance queued, if the peer does not read.
  constexpr std::size_t most_untrusted_controls = 4096;
  if (!lane_.home.limits().trusted && lane_.writer.queued_controls() > most_untrusted_controls) {
    return lane_.reject("it keeps withdrawing messages while it reads nothing");
  }
  receive_operation& receive = *found->second.receive;
  downloads_.erase(found);
  lane_.home.matching().repost(receive);
}

void bulk_receiver::on_revoked(std::uint64_t transfer, space_id space) noexcept {
  if (lane_.home.groups().has_ended(space)) return on_withdraw(transfer);
  revoked_.emplace_back(transfer, space);
}

void bulk_receiver::withdraw_revoked() noexcept {
  for (const auto& [transfer, space] : std::exchange(revoked_, {})) on_revoked(transfer, space);
}

std::byte* bulk_receiver::destination_of(std::uint64_t transfer, std::size_t size) noexcept {
  download* const next = expecting(transfer, size);
  if (next == nullptr || size == 0 || next->receive->sink_ != nullptr) return nullptr;
  next->begun = true;
  return next->receive->destination_ + next->pushed;
}

[[gnu::noinline]] void bulk_receiver::on_data(std::uint64_t transfer, detail::const_bytes piece) noexcept {
  download* const next = piece.empty() ? nullptr : expecting(transfer, piece.size());
  if (next == nullptr) return lane_.reject("it sent data that was not asked for");
  next->receive->take(next->pushed, piece, next->head.size);
  lane_.sched.charge(piece.size());
  next->pushed += piece.size();
  finish_if_whole(*next);
}

void bulk_receiver::on_written(std::uint64_t transfer, std::uint64_t size) noexcept {
  download* const next = expecting(transfer, size);
  if (next == nullptr || (size != 0 && !next->exposed))
    return lane_.reject("it reported a write that was not asked for");
  next->pushed += size;
  finish_if_whole(*next);
}

void bulk_receiver::on_pull(std::uint64_t transfer, const wire::pull_request& request) noexcept {
  download* const next = lane_.home.limits().trusted ? expecting(transfer, request.from) : nullptr;
  if (next == nullptr || next->begun || next->refusal) return lane_.reject("it asked for a read that was not agreed");
  next->source = request.source;
  next->begun = next->pulls = true;
  next->granule = std::clamp<std::size_t>(request.granule, 1, send_operation::max_granule);
  next->senders_share = next->pulled_to = request.from;
  pulling_.push_back(*next);
  lane_.writer.wake();
}

void bulk_receiver::pump() noexcept {
  while (!pulling_.empty() && lane_.sched.turn_left()) {
    download& next = pulling_.pop_front();
    const std::size_t slice = detail::scheduler::slice_bytes / next.granule * next.granule;
    const std::size_t size = lane_.sched.allow_slice(std::min(slice, next.head.size - next.pulled_to), next.granule);
    const std::byte* const piece = lane_.link().map(next.source.advanced(next.pulled_to), size);
    if (piece == nullptr) return lane_.reject("its buffer can no longer be read");
    if (next.receive->sink_ != nullptr) {
      next.receive->sink_->take(next.pulled_to, {piece, size});
    } else {
      // Not as `take` would: a peer has often read this memory too, and then vector stores to it are slow.
      detail::copy_piece(next.receive->destination_ + next.pulled_to, {piece, size}, next.head.size);
    }
    if (!lane_.link().unmap()) return lane_.reject("its buffer can no longer be read");
    lane_.sched.charge(size);
    next.pulled_to += size;
    if (next.pulled_to < next.head.size) {
      pulling_.push_back(next);
    } else {
      finish_if_whole(next);
    }
  }
}

void bulk_receiver::fail_all(const std::exception_ptr& failure) noexcept {
  for (auto& [transfer, failed] : downloads_) failed.receive->fail(failure);
  downloads_.clear();
}

bulk_receiver::download* bulk_receiver::expecting(std::uint64_t transfer, std::size_t size) noexcept {
  const auto found = downloads_.find(transfer);
  if (found == downloads_.end() || size > found->second.senders_share - found->second.pushed) return nullptr;
  return &found->second;
}

void bulk_receiver::finish_if_whole(download& moved) noexcept {
  moved.begun = true;
  if (moved.pushed < moved.senders_share || (moved.pulls && moved.pulled_to < moved.head.size)) return;
  receive_operation& receive = *moved.receive;
  const detail::urgency when = receive.urgency_on(lane_.level);
  receive.record(moved.head);
  lane_.ledger.arrived.add(moved.head.size);
  if (moved.refusal) {
    receive.fail(moved.refusal, when);
  } else if (moved.pulls) {
    lane_.writer.send_control(wire::label(wire::kind::pulled, moved.transfer), {}, {&receive, when});
  } else {
    receive.succeed(when);
  }
  downloads_.erase(std::uint64_t{moved.transfer});
}

}  // namespace colane::core
