#include <colane/base/log.hpp>
#include <colane/job/acceptor.hpp>

#include <fmt/format.h>

#include <bit>
#include <cerrno>

namespace colane::job {
namespace {

using namespace std::chrono_literals;

constexpr auto handshake_time = 10s;
constexpr auto time_before_making_way = 1s;
constexpr auto time_to_find_a_descriptor = 10s;
constexpr std::size_t max_newcomers = 1024;
constexpr std::size_t max_first_parcel = 1 << 16;
constexpr std::size_t max_strangers_parcel = 256;
constexpr std::uint64_t refusals_always_logged = 16;

}  // namespace

acceptor::acceptor(service& loop, const credentials& ours, admission admit,
                   std::optional<clock::duration> strangers_time)
    : loop_(loop), ours_(ours), admit_(std::move(admit)), strangers_time_(strangers_time), resume_(loop) {}

void acceptor::add(detail::descriptor listening) { accept_from(listening_.emplace_back(loop_, std::move(listening))); }

void acceptor::accept_from(watched_socket& listening) {
  listening.when_readable([this, &listening] {
    if (newcomers_.size() >= max_newcomers) return make_room(listening);
    detail::descriptor socket(::accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
      if (!failing_since_) log_refusal("somebody", "for now, since accept failed: " + describe_end(errno));
      failing_since_ = failing_since_.value_or(clock::now());
      const bool hopeless = !strangers_time_ && clock::now() - *failing_since_ > time_to_find_a_descriptor;
      return hopeless ? stop_listening() : make_room(listening);
    }
    failing_since_.reset();
    accept_from(listening);
    if (socket) examine(std::move(socket));
  });
}

// A rank waits for a handshake without limit, since this process may be stopped. So it has to be told.
void acceptor::stop_listening() {
  detail::log("this process cannot accept its peers, and stops listening for them (see ulimit -n)");
  paused_.clear();
  listening_.clear();
}

void acceptor::make_room(watched_socket& listening) {
  if (strangers_time_ && !newcomers_.empty() && clock::now() - newcomers_.front().arrived > time_before_making_way) {
    refuse(newcomers_.begin(), "it was slow in the handshake while others waited");
    return accept_from(listening);
  }
  paused_.push_back(&listening);
  resume_.set(20ms, [this] {
    for (watched_socket* each : std::exchange(paused_, {})) accept_from(*each);
  });
}

void acceptor::examine(detail::descriptor socket) {
  const address origin = address::of_peer(socket.get());
  if (origin.is_unix() && !is_same_user(socket.get())) return log_refusal(origin.to_string(), "it is another user's");
  const auto who = newcomers_.insert(
      newcomers_.end(), {std::make_unique<channel>(loop_, std::move(socket)), alarm(loop_), origin.to_string()});
  who->deadline.set(strangers_time_.value_or(handshake_time),
                    [this, who] { refuse(who, "it did not finish the handshake in time"); });
  // Diallers try several addresses at once and drop all but one, so hanging up is not worth a word.
  who->line->on_end([this, who](int /*failure*/) { newcomers_.erase(who); });
  who->line->shake_hands({handshake::role::listener, ours_}, [this, who](const handshake& done) {
    if (done.outcome() != verdict::accepted) return refuse(who, done.explain());
    // The dialler takes itself for connected from here on, however long it is held up.
    if (!strangers_time_) who->deadline.cancel();
    who->line->receive([this, who](parcel first) { admit(who, std::move(first)); },
                       strangers_time_ ? max_strangers_parcel : max_first_parcel);
  });
}

void acceptor::admit(place who, parcel first) {
  newcomer admitted = std::move(*who);
  newcomers_.erase(who);
  admitted.line->on_end(nullptr);
  try {
    admit_(std::move(admitted.line), std::move(first));
  } catch (const error& why) {
    log_refusal(admitted.name, why.text());
  }
}

void acceptor::refuse(place who, const std::string& why) {
  log_refusal(who->name, why);
  newcomers_.erase(who);
}

void acceptor::log_refusal(const std::string& who, const std::string& why) {
  if (++refusals_ <= refusals_always_logged) {
    detail::log(fmt::format("refused a connection from {}: {}", who, why));
  } else if (std::has_single_bit(refusals_)) {
    detail::log(fmt::format("refused {} connections so far, the last from {}: {}", refusals_, who, why));
  }
}

}  // namespace colane::job
