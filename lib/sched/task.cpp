#include <colane/sched/task.hpp>

#include <cstdint>

namespace colane::detail {
namespace {

constexpr std::uintptr_t most_nested_bytes = std::uintptr_t{256} << 10;
// Of the thread's stack, not of any rank: below it, a task does not start inside its starter.
constinit thread_local std::uintptr_t stack_floor = 0;

[[gnu::always_inline]] inline std::uintptr_t stack_position() {
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
}

}  // namespace

progress task_state::start(waiter& starter) noexcept {
  inherit_from(starter);
  owner = this;
  if (std::exchange(demoted, false) || stack_position() < stack_floor) [[unlikely]] {
    sched->resume(*this, *this, urgency::normal);
    return progress::pending;
  }
  sched->run_deferred();
  return advance();
}

void task_state::cancel() noexcept {
  cancelled = true;
  if (awaited_ != nullptr) cancel_awaited_(awaited_);
}

void task_state::finished(progress /*outcome*/, urgency when) noexcept {
  awaited_ = nullptr;
  sched->resume(*this, *this, when);
}

void task_state::run() noexcept {
  stack_floor = stack_position() - most_nested_bytes;
  const progress outcome = advance();
  if (outcome != progress::pending) parent->finished(outcome, urgency::now);
}

inline progress task_state::advance() noexcept {
  waiter* const outer = sched->set_running(this);
  frame_.resume();
  sched->set_running(outer);
  if (!frame_.done()) return progress::pending;
  while (!holdings_.empty()) holdings_.front().pass_to(behind(parent));
  return failure_ ? progress::failed : progress::succeeded;
}

}  // namespace colane::detail
