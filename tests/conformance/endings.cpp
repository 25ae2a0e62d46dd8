// Ranks that finish, fail or are cut off.
#include "tests/conformance/scenario.hpp"
#include "tests/conformance/support.hpp"

#include <stdexcept>

namespace colane::conformance {
namespace {

task<> expect_receive_to_fail(team world, int source, errc kind, int peer, call_site where = call_site::current()) {
  const auto outcome = co_await as_result(world.recv_message(source, {.tag = 99}));
  expect_loss(outcome, kind, peer, where);
}

task<> expect_send_to_fail(team world, int peer, std::size_t size, errc kind, call_site where = call_site::current()) {
  const auto outcome = co_await as_result(send_sample(world, peer, size, 1, {.tag = 98}));
  expect_loss(outcome, kind, peer, where);
}

constexpr std::uint64_t last_words = 200;

task<> say_last_words(team world) {
  for (std::uint64_t id = 0; id < last_words; ++id) {
    co_await send_sample(world, 0, id * 10, id, {.tag = id, .priority = lanes[id % 2]});
  }
}

task<> peer_closed_follows_the_last_message(team world) {
  if (world.rank() == 1) co_await say_last_words(world);
  if (world.rank() != 0) co_return;
  co_await recv_sample(world, 1, 0, 0);
  here.block(50ms);
  for (std::uint64_t id = 1; id < last_words; ++id) co_await recv_sample(world, 1, id * 10, id, {.tag = id});
  co_await expect_receive_to_fail(world, 1, errc::peer_closed, 1);
  co_await expect_send_to_fail(world, 1, 8, errc::peer_closed);
}

task<> any_source_closes_after_the_last_rank(team world) {
  if (world.rank() == 1) {
    co_await sleep_for(30ms);
    co_await say_last_words(world);
  }
  if (world.rank() != 0) co_return;
  for (std::uint64_t id = 0; id < last_words; ++id) co_await recv_sample(world, any_source, id * 10, id, {.tag = id});
  const auto outcome = co_await as_result(world.recv_message(any_source));
  expect_error(outcome, errc::peer_closed);
}

task<> unlinked_peer_closes_too(team world) {
  if (world.rank() != 0) co_return;
  co_await expect_receive_to_fail(world, 1, errc::peer_closed, 1);
  for (int peer = 1; peer < world.size(); ++peer) {
    co_await expect_send_to_fail(world, peer, beyond_any_queue() / 4, errc::peer_closed);
  }
}

task<> waiting_send_sees_its_peer_close(team world) {
  if (world.rank() == 1) co_await hear(world, 0);
  if (world.rank() != 0) co_return;
  co_await when_all(expect_send_to_fail(world, 1, beyond_any_queue() / 4, errc::peer_closed), tell(world, 1));
}

task<> expect_all_to_fail(team world, int peer) {
  co_await when_all(expect_receive_to_fail(world, peer, errc::peer_failed, peer),
                    expect_receive_to_fail(world, any_source, errc::peer_failed, peer),
                    expect_send_to_fail(world, peer, beyond_any_queue() / 4, errc::peer_failed));
}

/// What rank 0 and rank 2 do after rank 1 is lost: they can still talk.
task<> carry_on(team world) {
  if (world.size() > 2 && (world.rank() == 0 || world.rank() == 2)) {
    co_await when_all(tell(world, 2 - world.rank()), hear(world, 2 - world.rank()));
  }
}

task<> abort_soon(team world) {
  co_await pass_turns(10);
  world.abort(1);
}

/// Rank 0 matches a long message of rank 1, gives up on it at once, and soon aborts the link.
task<> abort_a_receive(team world, bool stalled) {
  byte_vector room(beyond_any_queue());
  co_await hear(world, 1);
  const auto outcomes = co_await when_all(as_result(with_timeout(world.recv(1, room), 0s)),
                                          expect_receive_to_fail(world, 1, errc::peer_failed, 1), abort_soon(world));
  const result<status>& received = std::get<0>(outcomes);
  if (stalled || !received.has_value()) expect_loss(received, errc::peer_failed, 1);
  expect(!received.has_value() || holds(room, 1), "a receive that beat the abort to be whole");
  fill(room, blank);
  co_await expect_send_to_fail(world, 1, 8, errc::peer_failed);
  co_await sleep_for(20ms);
  expect(holds(room, blank), "nothing to touch the room after its receive has ended");
}

task<> abort_fails_both_sides(team world) {
  if (world.rank() == 0) co_await abort_a_receive(world, false);
  if (world.rank() == 1) {
    co_await when_all(as_result(send_sample(world, 0, beyond_any_queue(), 1)), as_result(tell(world, 0)),
                      expect_all_to_fail(world, 0));
  }
  co_await carry_on(world);
}

task<> tell_and_stall(team world) {
  co_await tell(world, 0);
  here.block(500ms);
}

task<> abort_ends_an_overrun(team world) {
  if (world.rank() == 0) co_await abort_a_receive(world, true);
  if (world.rank() != 1) co_return;
  const auto outcomes =
      co_await when_all(as_result(send_sample(world, 0, beyond_any_queue(), 1)), tell_and_stall(world));
  expect_loss(std::get<0>(outcomes), errc::peer_failed, 0);
}

task<> cancelled_collective_revokes_its_team(team world) {
  if (world.rank() == 1) {
    int number = 1;
    const auto outcome = co_await as_result(with_timeout(world.allreduce(number, sum), 1ms));
    expect_error(outcome, errc::timed_out);
  }
  const auto pending = co_await as_result(world.recv_message(1));
  expect_error(pending, errc::revoked, "allreduce");
  expect_error(pending, errc::revoked, "rank 1");
  const auto later = co_await as_result(world.barrier());
  expect_error(later, errc::revoked, "cancel");
}

// The other ranks have a collective in flight on the parent and on a sibling while the revocation arrives.
task<> revocation_spares_other_teams(team world) {
  const team doomed = co_await world.dup();
  const team sibling = co_await world.dup();
  if (world.rank() == 1) co_await cancelled_collective_revokes_its_team(doomed);
  task<> revoking = world.rank() == 1 ? pass_turns(1) : cancelled_collective_revokes_its_team(doomed);
  int in_parent = 1;
  int in_sibling = 2;
  co_await when_all(world.allreduce(in_parent, sum), sibling.allreduce(in_sibling, sum), revoking);
  expect(in_parent == world.size() && in_sibling == 2 * world.size(), "the parent and the sibling to go on");
}

void give_up() { throw std::runtime_error("rank 1 gives up, as its scenario says"); }

task<> outlive_rank_1(team world, bool linked) {
  if (world.rank() > 1) co_await when_all(hear(world, 0), tell(world, 0));
  if (world.rank() == 0) {
    if (linked) co_await when_all(expect_all_to_fail(world, 1), tell(world, 1));
    co_await expect_receive_to_fail(world, any_source, errc::peer_failed, 1);
    co_await expect_all_to_fail(world, 1);
    for (int peer = 2; peer < world.size(); ++peer) co_await when_all(tell(world, peer), hear(world, peer));
  }
}

task<> uncaught_error_fails_a_collective(team world) {
  if (world.rank() == 1) give_up();
  const auto together = co_await as_result(world.barrier());
  expect_loss(together, errc::peer_failed, 1);
}

template <bool Linked>
task<> uncaught_error_fails_the_peers(team world) {
  if (world.rank() != 1) {
    co_await outlive_rank_1(world, Linked);
    co_return;
  }
  if (Linked) co_await hear(world, 0);
  give_up();
}

template <bool Linked>
task<> sigkill_fails_the_peers(team world) {
  if (world.rank() != 1) {
    co_await outlive_rank_1(world, Linked);
    co_return;
  }
  if (Linked) co_await hear(world, 0);
  here.die(1);
  co_await sleep_for(1h);
}

}  // namespace

std::vector<scenario> ending_scenarios() {
  return {
      {"peer_closed_follows_the_last_message", peer_closed_follows_the_last_message, aftermath::spent},
      {"any_source_closes_after_the_last_rank", any_source_closes_after_the_last_rank, aftermath::spent},
      {"unlinked_peer_closes_too", unlinked_peer_closes_too, aftermath::spent},
      {"waiting_send_sees_its_peer_close", waiting_send_sees_its_peer_close, aftermath::spent},
      {"abort_fails_both_sides", abort_fails_both_sides, aftermath::spent},
      {"abort_ends_an_overrun", abort_ends_an_overrun, aftermath::spent},
      {"cancelled_collective_revokes_its_team", cancelled_collective_revokes_its_team, aftermath::spent},
      {"revocation_spares_other_teams", revocation_spares_other_teams},
      {"uncaught_error_fails_linked_peers", uncaught_error_fails_the_peers<true>, aftermath::uncaught},
      {"uncaught_error_fails_unlinked_peers", uncaught_error_fails_the_peers<false>, aftermath::uncaught},
      {"uncaught_error_fails_a_collective", uncaught_error_fails_a_collective, aftermath::uncaught},
      {"sigkill_fails_linked_peers", sigkill_fails_the_peers<true>, aftermath::sigkilled},
      {"sigkill_fails_unlinked_peers", sigkill_fails_the_peers<false>, aftermath::sigkilled},
  };
}

}  // namespace colane::conformance
