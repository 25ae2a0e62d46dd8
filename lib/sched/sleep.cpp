#include <colane/sched/sleep.hpp>

namespace colane::detail {

progress sleep_operation::start(waiter& starter) noexcept {
  return start_with(starter, [&] {
    scheduler& loop = *starter.sched;
    loop.timers().add(*this, deadline_after(origin_ == measured::from_start ? loop.now() : time_point(), length_));
  });
}

void sleep_operation::cancel() noexcept {
  if (!armed()) return;
  awaited_by()->sched->timers().remove(*this);
  fail(cancellation());
}

progress yield_operation::start(waiter& starter) noexcept {
  return start_with(starter, [&] {
    const priority level = starter.sched->dispatch_level_of(starter);
    if (level == priority::high) starter.sched->let_normal_step_run();
    starter.sched->schedule(*this, level);
  });
}

}  // namespace colane::detail
