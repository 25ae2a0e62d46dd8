#include <colane/job/handshake.hpp>
#include <colane/job/negotiation.hpp>

#include "tests/fuzz/targets.hpp"

namespace colane::fuzz {

// The other end is a real one, so that every step is reached without a corpus.
void handshake(input& data) {
  using role = job::handshake::role;
  const job::credentials ours{.key = {1}, .job = {2}, .listener = 3};
  job::credentials theirs = ours;
  bool honest = data.ConsumeBool();
  if (!honest) theirs.key = {4};
  const bool listens = data.ConsumeBool();
  job::handshake tested(listens ? role::listener : role::dialler, ours);
  job::handshake other(listens ? role::dialler : role::listener, theirs);

  job::blob to_tested = other.begin();
  job::blob to_other = tested.begin();
  const auto pass = [](job::blob& unread, job::handshake& to, job::blob& replies) {
    const auto wanted = static_cast<std::ptrdiff_t>(to.wanted());
    const job::blob reply = to.feed(std::span(unread).first(to.wanted()));
    replies.insert(replies.end(), reply.begin(), reply.end());
    unread.erase(unread.begin(), unread.begin() + wanted);
  };
  for (int turn = 0; tested.wanted() != 0; ++turn) {
    require(turn < 4, "the handshake does not end");
    while (other.wanted() != 0 && to_other.size() >= other.wanted()) pass(to_other, other, to_tested);
    honest = honest && to_tested.size() >= tested.wanted();
    to_tested.resize(std::max(to_tested.size(), tested.wanted()));
    const job::blob sent = to_tested;
    while (data.ConsumeBool()) {
      const auto at = data.ConsumeIntegralInRange<std::size_t>(0, tested.wanted() - 1);
      to_tested[at] = std::byte{data.ConsumeIntegral<std::uint8_t>()};
    }
    honest = honest && to_tested == sent;
    pass(to_tested, tested, to_other);
  }
  require((tested.outcome() == job::verdict::accepted) == honest, "the verdict is wrong");
  require(!tested.explain().empty(), "the verdict has no words");

  const job::blob rest = data.ConsumeRemainingBytes<std::byte>();
  try {
    require(job::proposal::decode(rest, {}).introduction.details.size() < rest.size(), "a length was believed");
  } catch (const error& why) {
    require(why == errc::refused, why.what());
  }
}

}  // namespace colane::fuzz
