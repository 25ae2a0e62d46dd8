#include <colane/sched/task.hpp>

namespace colane::detail {

progress task_state::start(waiter& starter) noexcept {
  inherit_from(starter);
  owner = this;
  if (std::exchange(demoted, false)) {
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
