#include <colane/sched/mutex.hpp>

namespace colane {

using detail::task_state;

detail::progress mutex::lock_operation::start(detail::waiter& starter) noexcept {
  return start_with(starter, [&] {
    starter_ = &starter;
    if (!wanted_->locked_) return wanted_->grant(*this);
    wanted_->waiting_.push(*this, starter);
    if (!wanted_->contention_.linked()) starter.sched->contentions().push_back(wanted_->contention_);
    wanted_->waiters_changed();
  });
}

void mutex::lock_operation::cancel() noexcept {
  if (!linked()) return;
  queued_operation::cancel();
  wanted_->waiters_changed();
}

mutex::~mutex() {
  if (locked_) detail::abort_with("a mutex was destroyed while it was locked");
}

mutex::guard mutex::try_lock() noexcept {
  if (locked_) return {};
  locked_ = true;
  const detail::scheduler* const loop = detail::scheduler::current();
  pass_to(loop != nullptr ? task_state::behind(loop->running()) : nullptr);
  return guard(*this);
}

void mutex::grant(lock_operation& winner) noexcept {
  locked_ = true;
  winner.guard_ = guard(*this);
  pass_to(task_state::behind(winner.starter_));
  winner.succeed();
}

void mutex::release() noexcept {
  if (!waiting_.empty()) return grant(waiting_.pop());
  locked_ = false;
  pass_to(nullptr);
}

void mutex::pass_to(task_state* heir) noexcept {
  set_boost(false);
  unlink();
  holder_ = heir;
  if (heir != nullptr) heir->hold(*this);
  waiters_changed();
}

void mutex::waiters_changed() noexcept {
  if (waiting_.empty()) contention_.unlink();
  set_boost(!waiting_[priority::high].empty());
}

void mutex::set_boost(bool wanted) noexcept {
  if (!linked()) boosting_ = wanted = false;
  if (std::exchange(boosting_, wanted) == wanted) return;
  detail::scheduler& loop = *holder_->sched;
  if (wanted) {
    loop.boost(*holder_);
  } else {
    loop.unboost(*holder_);
  }
  // The holder may itself be waiting for other mutexes, whose holders inherit in turn.
  for (const detail::contention& other : loop.contentions()) {
    if (other.contended != this) other.contended->sort_waiters();
  }
}

void mutex::sort_waiters() noexcept {
  for (const priority stood_at : lanes) {
    for (lock_operation& op : waiting_[stood_at]) {
      if (op.starter_->sched->dispatch_level_of(*op.starter_) == stood_at) continue;
      op.unlink();
      waiting_.push(op, *op.starter_);
    }
  }
  set_boost(!waiting_[priority::high].empty());
}

}  // namespace colane
