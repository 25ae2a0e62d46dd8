#include <colane/job/handshake.hpp>

#include <fmt/format.h>

namespace colane::job {
namespace {

// Every version begins with this and its number, so that any two can tell each other apart.
constexpr std::array<char, 8> magic{'\x89', 'c', 'o', 'l', 'a', 'n', 'e', '\n'};

// The commonest stranger is a health check or a browser.
constexpr std::string_view words_for_a_stranger =
    "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 36\r\n\r\n"
    "This port speaks colane's protocol.\n";

}  // namespace

blob handshake::begin() {
  if (side_ == role::listener) return {};
  dialler_nonce_ = random_token();
  return encode(magic, ours_.version, ours_.job, ours_.listener, dialler_nonce_);
}

std::size_t handshake::wanted() const noexcept {
  switch (next_) {
    case awaiting::preamble: return sizeof magic + sizeof their_version_;
    case awaiting::hello: return sizeof(token) + sizeof ours_.listener + sizeof(token);
    case awaiting::proof: return sizeof(token);
    case awaiting::challenge:
    case awaiting::answer: return sizeof(verdict) + sizeof(token);
    case awaiting::nothing: break;
  }
  return 0;
}

blob handshake::feed(const_bytes received) {
  reader from(received);
  switch (next_) {
    case awaiting::preamble: return on_preamble(from);
    case awaiting::hello: return on_hello(from);
    case awaiting::challenge: return on_challenge(from);
    case awaiting::proof: return on_proof(from);
    case awaiting::answer: return on_answer(from);
    case awaiting::nothing: break;
  }
  return {};
}

blob handshake::on_preamble(reader& from) {
  const bool listens = side_ == role::listener;
  if (from.next<std::array<char, 8>>() != magic) {
    const const_bytes words = std::as_bytes(std::span(words_for_a_stranger));
    return conclude(verdict::not_colane, listens ? blob(words.begin(), words.end()) : blob());
  }
  from(their_version_);
  blob reply = listens ? encode(magic, ours_.version) : blob();
  if (their_version_ != ours_.version) return conclude(verdict::other_version, std::move(reply));
  next_ = listens ? awaiting::hello : awaiting::challenge;
  return reply;
}

blob handshake::on_hello(reader& from) {
  const auto refuse = [&](verdict why) { return conclude(why, encode(why, token{})); };
  if (from.next<token>() != ours_.job) return refuse(verdict::other_job);
  if (from.next<std::int32_t>() != ours_.listener) return refuse(verdict::other_process);
  from(dialler_nonce_);
  listener_nonce_ = random_token();
  next_ = awaiting::proof;
  return encode(verdict::accepted, listener_nonce_);
}

blob handshake::on_challenge(reader& from) {
  const auto said = from.next<verdict>();
  if (said == verdict::other_job || said == verdict::other_process) return conclude(said);
  if (said != verdict::accepted) return conclude(verdict::not_colane);
  from(listener_nonce_);
  next_ = awaiting::answer;
  return encode(proof_by(role::dialler));
}

blob handshake::on_proof(reader& from) {
  const bool proved = same_secret(from.next<token>(), proof_by(role::dialler));
  if (!proved) return conclude(verdict::wrong_key, encode(verdict::wrong_key, token{}));
  return conclude(verdict::accepted, encode(verdict::accepted, proof_by(role::listener)));
}

blob handshake::on_answer(reader& from) {
  const bool proved =
      from.next<verdict>() == verdict::accepted && same_secret(from.next<token>(), proof_by(role::listener));
  return conclude(proved ? verdict::accepted : verdict::wrong_key);
}

blob handshake::conclude(verdict outcome, blob last_words) {
  outcome_ = outcome;
  next_ = awaiting::nothing;
  return last_words;
}

token handshake::proof_by(role side) const {
  return sign(ours_.key, encode(side, ours_.version, ours_.job, ours_.listener, dialler_nonce_, listener_nonce_));
}

std::string handshake::explain() const {
  switch (outcome_) {
    case verdict::accepted: return "accepted";
    case verdict::other_version:
      return fmt::format("it speaks protocol version {}, and this colane speaks {}", their_version_, ours_.version);
    case verdict::other_job: return "it belongs to another job";
    case verdict::other_process: return "the address leads to another process of this job";
    case verdict::wrong_key: return "it has another key (see COLANE_KEY, or a server's key option)";
    case verdict::not_colane: break;
  }
  return "it does not speak colane's protocol";
}

}  // namespace colane::job
