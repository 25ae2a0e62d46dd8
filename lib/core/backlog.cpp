#include <colane/core/backlog.hpp>

namespace colane::core {
namespace {

wire::pattern any_tag_in(space_id space) { return {.space = space, .any_tag = 1}; }

}  // namespace

void backlog::add(send_operation& send) {
  waiting_[wire::account_of(send.space())].push_back(send);
  for (const wire::pattern& pattern : patterns_of(send)) {
    by_pattern_.emplace(std::pair(pattern, send.number_), &send);
    if (wanted_.contains(pattern)) promising_.insert(pattern);
  }
}

void backlog::remove(send_operation& send) noexcept {
  send.unlink();
  for (const wire::pattern& pattern : patterns_of(send)) by_pattern_.erase({pattern, send.number_});
}

void backlog::on_want(const wire::want_change& change) {
  std::int64_t& receives = wanted_[change.wanted];
  if (__builtin_add_overflow(receives, change.receives, &receives) || receives <= 0) {
    wanted_.erase(change.wanted);
    promising_.erase(change.wanted);
  } else if (earliest(change.wanted) != nullptr) {
    promising_.insert(change.wanted);
  }
}

backlog::candidate backlog::next_offer() noexcept {
  while (!promising_.empty()) {
    auto next = promising_.upper_bound(last_offered_);
    if (next == promising_.end()) next = promising_.begin();
    last_offered_ = *next;
    send_operation* const send = earliest(last_offered_);
    if (send == nullptr) {
      promising_.erase(next);
      continue;
    }
    const wire::pattern any = any_tag_in(last_offered_.space);
    send_operation* const first = earliest(any);
    // A receive of any tag may stand before the others, and would decline all but the first send.
    return wanted_.contains(any) ? candidate{first, false} : candidate{send, send != first};
  }
  return {};
}

std::array<wire::pattern, 2> backlog::patterns_of(const send_operation& send) noexcept {
  return {wire::pattern{.space = send.space(), .tag = send.tag()}, any_tag_in(send.space())};
}

send_operation* backlog::earliest(const wire::pattern& pattern) const noexcept {
  const auto found = by_pattern_.lower_bound({pattern, 0});
  return found != by_pattern_.end() && found->first.first == pattern ? found->second : nullptr;
}

}  // namespace colane::core
