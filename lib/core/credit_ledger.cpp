#include <colane/core/credit_ledger.hpp>
#include <colane/core/endpoint.hpp>
#include <colane/core/lane_end.hpp>
#include <colane/core/matcher.hpp>

namespace colane::core {

credit_ledger::~credit_ledger() {
  if (watching()) lane_.home.matching().unwatch(*this);
}

bool credit_ledger::hold(space_id space, std::size_t data_size) noexcept {
  account& charged = accounts_[wire::account_of(space)];
  if (charged.held + wire::cost_of(data_size) > credit_) {
    lane_.reject("it sent more than its credit allows");
    return false;
  }
  charged.held += wire::cost_of(data_size);
  if (!charged.advertising && charged.held > credit_ / 2) advertise(charged, true);
  return true;
}

void credit_ledger::release(space_id space, std::size_t data_size) noexcept {
  account& charged = accounts_[wire::account_of(space)];
  charged.held -= wire::cost_of(data_size);
  if (charged.advertising && charged.held < credit_ / 8) advertise(charged, false);
  repay(space, data_size);
}

[[gnu::noinline]] void credit_ledger::on_receive_change(const envelope& pattern, int change) noexcept {
  if (accounts_[wire::account_of(pattern.space)].advertising) note(pattern, change);
}

void credit_ledger::decline(std::uint64_t transfer) noexcept {
  unsent_decline_ = transfer;
  lane_.writer.wake();
}

[[gnu::noinline]] void credit_ledger::pump() noexcept {
  frame_writer& writer = lane_.writer;
  for (std::size_t number = 0; number < wire::accounts; ++number) {
    const std::uint64_t owed = accounts_[number].owed;
    if (owed >= credit_ / 4 && writer.try_send(wire::label(wire::kind::credit, number), detail::bytes_of_value(owed))) {
      accounts_[number].owed = 0;
    }
  }
  while (!unsent_wants_.empty()) {
    const wire::want_change change{unsent_wants_.begin()->first, unsent_wants_.begin()->second};
    if (!lane_.sched.turn_left()) return writer.wake();
    if (!writer.try_send(wire::label(wire::kind::want), detail::bytes_of_value(change))) return;
    unsent_wants_.erase(unsent_wants_.begin());
  }
  // Last, so that the sender's next offer rests on what is wanted now.
  if (unsent_decline_ && writer.try_send(wire::label(wire::kind::decline, *unsent_decline_))) unsent_decline_.reset();
}

void credit_ledger::advertise(account& changed, bool on) noexcept {
  matcher& matching = lane_.home.matching();
  if (!watching()) matching.watch(*this);
  changed.advertising = on;
  if (!watching()) matching.unwatch(*this);
  for (const receive_operation* receive : matching.waiting_receives()) {
    if (&accounts_[wire::account_of(receive->key.space)] == &changed) note(receive->key, on ? +1 : -1);
  }
}

void credit_ledger::note(const envelope& pattern, int change) noexcept {
  if (!pattern.covers(lane_.world_rank, lane_.level)) return;
  const wire::pattern wanted{pattern.space, pattern.ignores(envelope::ignores_tag) ? 1U : 0U, pattern.tag};
  std::int64_t& unsent = unsent_wants_[wanted];
  unsent += change;
  if (unsent == 0) unsent_wants_.erase(wanted);
  lane_.writer.wake();
}

}  // namespace colane::core
