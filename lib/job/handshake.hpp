#pragma once

#include <colane/job/key.hpp>
#include <colane/job/wire.hpp>

#include <cstdint>
#include <string>

namespace colane::job {

/// What both ends of a connection must agree on.
struct credentials {
  token key{};
  token job{};
  std::int32_t listener = 0;  ///< Which of the job's processes is dialled.
  std::uint32_t version = protocol_version;
};

enum class verdict : std::uint8_t { accepted, not_colane, other_version, other_job, other_process, wrong_key };

/// Challenge and response, in which both ends prove the key and neither shows it. The dialler proves first, so a
/// stranger gets nothing from a listener to guess at. It does no I/O, and never wants a byte that is not its own.
class handshake {
 public:
  enum class role : std::uint8_t { dialler, listener };

  handshake(role side, const credentials& ours) : side_(side), ours_(ours) {}

  /// What to send before reading anything.
  blob begin();
  /// How many bytes `feed` needs; 0 once there is a verdict.
  [[nodiscard]] std::size_t wanted() const noexcept;
  /// Takes what was wanted, and returns what to send, a refusal included.
  blob feed(const_bytes received);

  /// `accepted` only once the other end has proved the key.
  [[nodiscard]] verdict outcome() const noexcept { return outcome_; }
  [[nodiscard]] std::string explain() const;

 private:
  enum class awaiting : std::uint8_t { preamble, hello, challenge, proof, answer, nothing };

  blob on_preamble(reader& from);
  blob on_hello(reader& from);
  blob on_challenge(reader& from);
  blob on_proof(reader& from);
  blob on_answer(reader& from);
  blob conclude(verdict outcome, blob last_words = {});
  [[nodiscard]] token proof_by(role side) const;

  role side_;
  credentials ours_;
  awaiting next_ = awaiting::preamble;
  verdict outcome_ = verdict::not_colane;
  std::uint32_t their_version_ = 0;
  token dialler_nonce_{};
  token listener_nonce_{};
};

}  // namespace colane::job
