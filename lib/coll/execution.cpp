#include <colane/coll/block_counts.hpp>
#include <colane/coll/execution.hpp>
#include <colane/coll/loan.hpp>
#include <colane/coll/team_state.hpp>
#include <colane/coll/transfer.hpp>

#include <utility>

namespace colane::coll {

using detail::progress;
using detail::urgency;

namespace {

/// Local work of this size costs less than queueing it would.
constexpr std::size_t trifle = 256;

}  // namespace

struct execution::allocation : pooled {
  scratch memory;
  allocation* next;
};

execution::execution(team_state& team, const call& arguments, core::signature signature, waiter& starter,
                     std::exception_ptr& failure, const choice& chosen)
    : collective_run(team, arguments, signature, starter, failure),
      chosen_(chosen),
      combine_(has_kernel(arguments.op) ? team.kernels().find(arguments.op, arguments.type) : arguments.combine) {
  enter();
}

execution::~execution() { free_spent(); }

progress execution::start() noexcept {
  if (cancelled) [[unlikely]] {
    fail(detail::cancellation());
  } else if (!queued_) {
    begin();
  }
  if (over()) return retire();
  held_ = false;
  return progress::pending;
}

inline void execution::begin() noexcept {
  try {
    if (group_.revocation()) std::rethrow_exception(group_.revocation());
    if (size() == 1) {
      if (call_.kind != collective::exscan) copy(out(), in());
      return;
    }
    if (!checks_itself()) send_checks();
    const progress outcome = algorithm_.emplace(chosen_.method->body(*this)).start(*this);
    running_ = outcome == progress::pending;
    if (outcome == progress::failed) algorithm_->result();
  } catch (...) {
    fail(std::current_exception());
  }
}

inline bool execution::checks_itself() {
  switch (chosen_.method->checks) {
    case self_checking::with_two_ranks: return size() == 2;
    case self_checking::on_the_tree: return root() <= 0 && (!call_.ordered() || ranks().in_rank_order());
    default: return false;
  }
}

// If any two members disagree, so do the two ends of some edge of this tree, whatever their algorithms would send.
void execution::send_checks() {
  const plan& fixed = team().tree(0);
  if (fixed.parent != no_peer) launch<outgoing>(others_, fixed.parent, const_bytes());
  for (const int child : fixed.children) launch<incoming>(others_, child, bytes());
}

template <class Transfer, class... Arguments>
inline bool execution::launch(std::uint32_t& count, Arguments&&... arguments) {
  if (failure_) [[unlikely]]
    return false;
  free_spent();
  auto* const added = new Transfer(*this, count, std::forward<Arguments>(arguments)...);
  const progress outcome = added->start();
  if (outcome == progress::pending) {
    ++count;
    active_.push_back(*added);
  } else {
    added->next_spent = std::exchange(spent_, added);
  }
  return outcome == progress::succeeded;
}

inline void execution::free_spent() noexcept {
  while (spent_ != nullptr) delete std::exchange(spent_, spent_->next_spent);
}

bool execution::send(int peer, const_bytes data) { return launch<outgoing>(sends_, peer, data); }

void execution::receive(int peer, bytes room) { launch<incoming>(receives_, peer, room); }

void execution::absorb(int peer, side theirs, const_bytes mine, bytes result) {
  const reduction_job job{combine_, call_.callable, result, theirs == side::left ? nullptr : mine.data(),
                          theirs == side::right ? nullptr : mine.data()};
  if (result.empty()) {
    receive(peer, result);
  } else if (has_kernel(call_.op)) {
    launch<absorbing>(receives_, peer, job);
  } else {
    launch<staged_absorbing>(receives_, peer, job);
  }
}

template <class Job>
void execution::work(const Job& job) {
  if (job.size() == 0 || failure_) return;
  if (job.size() <= trifle || (job.size() <= detail::scheduler::slice_bytes && sched->turn_left())) {
    sched->charge(job.size());
    job.apply({0, job.size()});
  } else {
    launch<local_transfer<Job>>(receives_, job);
  }
}

void execution::copy(bytes to, const_bytes from) {
  if (to.data() != from.data()) work(copy_job{to, from});
}

void execution::combine(bytes result, const_bytes left, const_bytes right) {
  work(reduction_job{combine_, call_.callable, result, left.data(), right.data()});
}

execution::wait execution::average(bytes sum, int terms) {
  if (call_.op == reduce_op::avg) work(division_job{&team().kernels(), call_.type, sum, terms != 0 ? terms : size()});
  return received();
}

bytes execution::allocate(std::size_t size) {
  if (size == 0) return {};
  allocations_ = new allocation{{}, scratch(size), allocations_};
  return allocations_->memory.memory();
}

loan& execution::begin_loan() {
  if (failure_) std::rethrow_exception(failure_);
  launch<loan>(others_);
  return *(loan_ = &static_cast<loan&>(active_.back()));
}

void execution::end_loan() noexcept {
  if (loan_ != nullptr) std::exchange(loan_, nullptr)->repaid();
}

const layout& execution::ranks() { return team().ranks(); }

const plan& execution::tree(int root) { return call_.ordered() ? team().ordered_tree() : team().tree(root); }

circle execution::by_host() {
  if (call_.ordered()) return by_rank();
  return {ranks().order(), ranks().position_of(rank())};
}

blocks execution::blocks_of(const_bytes whole, std::size_t list) const noexcept {
  return call_.counts != nullptr ? blocks(call_.counts[list].offsets()) : blocks(whole.size(), size(), 1);
}

void execution::cancel() noexcept {
  if (std::exchange(cancelled, true)) return;
  held_ = true;
  if (queued_) fail(detail::cancellation());
  if (running_) algorithm_->cancel();
  // Cancelling one may finish others.
  detail::intrusive_list<transfer> left;
  while (!active_.empty()) left.push_back(active_.pop_front());
  while (!left.empty()) {
    transfer& next = left.pop_front();
    active_.push_back(next);
    next.cancel();
  }
  held_ = false;
  advance(urgency::normal);
}

void execution::finished(progress outcome, urgency when) noexcept {
  running_ = false;
  if (outcome == progress::failed) [[unlikely]] {
    try {
      algorithm_->result();
    } catch (...) {
      fail(std::current_exception());
    }
  }
  advance(when);
}

void execution::follow_up() noexcept {
  held_ = true;
  if (failure_) {
    revoke();
    if (loan_ != nullptr) std::exchange(loan_, nullptr)->recall();
  } else {
    queued_ = false;
    begin();
  }
  held_ = false;
  advance(urgency::now);
}

void execution::advance(urgency when) noexcept {
  if (wait_ != nullptr) {
    if (wait_->over()) std::exchange(wait_, nullptr)->algorithm_->finished(progress::succeeded, when);
  } else if (!held_ && over()) {
    parent->finished(retire(), when);
  }
}

inline bool execution::over() const noexcept { return active_.empty() && !running_ && !queued_ && !follow_up_is_due(); }

inline progress execution::retire() noexcept {
  while (allocations_ != nullptr) delete std::exchange(allocations_, allocations_->next);
  return leave();
}

}  // namespace colane::coll
