#include <colane/job/dialler.hpp>

#include <cerrno>

namespace colane::job {
namespace {

using namespace std::chrono_literals;

constexpr auto head_start = 200ms;
constexpr auto connect_time = 5s;
constexpr int max_interruptions = 3;

}  // namespace

dialler::dialler(service& loop, std::vector<address> candidates, const credentials& theirs,
                 std::function<void(dialled)> then, preparation prepare)
    : loop_(loop),
      candidates_(std::move(candidates)),
      theirs_(theirs),
      then_(std::move(then)),
      prepare_(std::move(prepare)),
      stagger_(loop) {
  stagger_.set(0s, [this] { try_next(); });
}

void dialler::try_next() {
  stagger_.cancel();
  if (next_ == candidates_.size()) {
    if (attempts_.empty()) finish();
    return;
  }
  // Only a Unix socket passes descriptors, so nothing may overtake it.
  if (!candidates_[next_].is_unix()) stagger_.set(head_start, [this] { try_next(); });
  connect(attempts_.insert(attempts_.end(), {.candidate = next_++, .timer = alarm(loop_)}));
}

void dialler::connect(place at) {
  const address& target = candidates_[at->candidate];
  try {
    at->line.reset();
    at->connecting.emplace(loop_, target.open());
    prepare_(at->connecting->get());
  } catch (const error& why) {
    result_.our_fault = result_.our_fault || why == errc::limit_exceeded;
    return fail(at, why.text());
  }
  const int failure = target.connect(at->connecting->get());
  // A Unix listener whose queue is full.
  if (failure == EAGAIN) return at->timer.set(10ms, [this, at] { connect(at); });
  if (failure != 0) return fail(at, failure);
  if (!target.is_unix()) at->timer.set(connect_time, [this, at] { fail(at, ETIMEDOUT); });
  at->connecting->when_writable([this, at] { connected(at); });
}

void dialler::connected(place at) {
  at->timer.cancel();
  detail::descriptor socket = at->connecting->release();
  if (const int failure = connect_outcome(socket.get()); failure != 0) return fail(at, failure);
  if (candidates_[at->candidate].is_unix() && !is_same_user(socket.get())) return fail(at, "it is another user's");

  at->line = std::make_unique<channel>(loop_, std::move(socket));
  at->line->on_end([this, at](int how) {
    // A living listener hangs up on us if this process was held up in the middle of the handshake.
    const bool hung_up = how == 0 || how == ECONNRESET;
    if (hung_up && ++at->interruptions < max_interruptions) return connect(at);
    fail(at, how);
  });
  at->line->shake_hands({handshake::role::dialler, theirs_}, [this, at](const handshake& done) {
    if (done.outcome() != verdict::accepted) {
      if (done.outcome() != verdict::not_colane) result_.refusal = done.outcome();
      return fail(at, done.explain());
    }
    at->line->on_end(nullptr);
    result_.line = std::move(at->line);
    finish();
  });
}

void dialler::fail(place at, int failure) {
  if (is_silence(failure)) ++silences_;
  fail(at, describe_end(failure));
}

void dialler::fail(place at, const std::string& why) {
  result_.tried += (result_.tried.empty() ? "" : ", ") + candidates_[at->candidate].to_string() + " (" + why + ")";
  attempts_.erase(at);
  try_next();
}

void dialler::finish() {
  stagger_.cancel();
  attempts_.clear();
  if (candidates_.empty()) result_.tried = "no address";
  result_.host_is_silent = silences_ > 0 && silences_ == candidates_.size();
  std::exchange(then_, nullptr)(std::move(result_));
}

}  // namespace colane::job
