#include "tests/conformance/support.hpp"

#include "tests/conformance/scenario.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>

namespace colane::conformance {
namespace {

constexpr std::size_t period = 65521;  // a prime, so that no slice size lines up with it

/// Calls `visit(offset, piece)` for the pieces that make up the start of a sample.
template <class Visit>
void for_each_piece(std::size_t size, std::uint64_t id, Visit visit) {
  static const byte_vector noise = [] {
    std::minstd_rand engine;
    byte_vector made(period);
    for (std::byte& each : made) each = static_cast<std::byte>(engine() >> 8);
    return made;
  }();
  for (std::size_t offset = 0, from = id % period * 7919 % period; offset < size; from = 0) {
    const std::size_t length = std::min(size - offset, period - from);
    visit(offset, std::span(noise.data() + from, length));
    offset += length;
  }
}

std::string text_of(const detail::result_base& outcome) {
  return outcome.has_value() ? "success" : outcome.error().what();
}

}  // namespace

void expect(bool holds, std::string_view claim, call_site where) {
  if (holds) return;
  throw std::logic_error(std::string(where.file_name()) + ":" + std::to_string(where.line()) + ": expected " +
                         std::string(claim));
}

void expect_error(const detail::result_base& outcome, errc kind, std::string_view naming, call_site where) {
  const std::string got = text_of(outcome);
  expect(!outcome.has_value() && outcome.error() == kind && got.find(naming) != std::string::npos,
         make_error_code(kind).message() + " naming '" + std::string(naming) + "', not " + got, where);
}

void expect_loss(const detail::result_base& outcome, errc kind, int peer, call_site where) {
  expect_error(outcome, kind, "rank " + std::to_string(peer), where);
  expect(outcome.error().peer() == peer, "peer() to be " + std::to_string(peer), where);
}

void fill(std::span<std::byte> memory, std::uint64_t id) {
  for_each_piece(memory.size(), id, [memory](std::size_t offset, std::span<const std::byte> piece) {
    std::memcpy(memory.data() + offset, piece.data(), piece.size());
  });
}

bool holds(std::span<const std::byte> memory, std::uint64_t id) {
  bool same = true;
  for_each_piece(memory.size(), id, [memory, &same](std::size_t offset, std::span<const std::byte> piece) {
    same = same && std::memcmp(memory.data() + offset, piece.data(), piece.size()) == 0;
  });
  return same;
}

byte_vector sample(std::size_t size, std::uint64_t id) {
  byte_vector made(size);
  fill(made, id);
  return made;
}

task<> send_sample(team world, int peer, std::size_t size, std::uint64_t id, operation_options options) {
  byte_vector data = sample(size, id);
  const auto outcome = co_await as_result(world.send(peer, data, options));
  fill(data, blank);
  outcome.value();
}

task<status> recv_sample(team world, int peer, std::size_t size, std::uint64_t id, operation_options options,
                         call_site where) {
  byte_vector room(size + 32);
  const std::span<std::byte> spare = std::span(room).subspan(size);
  fill(spare, blank);
  const status got = co_await world.recv(peer, room, options);
  if (got.bytes != size || !holds(std::span(room).first(size), id)) {
    expect(false,
           "sample " + std::to_string(id) + " of " + std::to_string(size) + " bytes, not these " +
               std::to_string(got.bytes) + " bytes",
           where);
  }
  expect(holds(spare, blank), "the room beyond the message to be untouched", where);
  co_return got;
}

task<> tell(team world, int peer, priority lane) { co_await world.send(peer, 0, {.tag = cue_tag, .priority = lane}); }

task<> hear(team world, int peer) {
  int cue = 0;
  co_await world.recv(peer, cue, {.tag = cue_tag});
}

task<> pair_up(team world, first there, std::vector<task<>> mine) {
  if (world.rank() > 1) co_return;
  const int other = 1 - world.rank();
  if ((there == first::message) == (world.rank() == 1)) {
    mine.push_back(tell(world, other));
  } else {
    co_await hear(world, other);
  }
  co_await when_all(mine);
}

task<> expect_no_help_needed(team world, task<> (*act)(team world), call_site where) {
  bool proven = false;
  for (auto pause = 40ms; !proven; pause *= 4) {
    expect(pause < 20s, "rank 0 to need nothing from rank 1", where);
    co_await act(world);
    if (world.rank() == 1) {
      here.block(pause);
      co_await tell(world, 0);
    }
    if (world.rank() != 0) {
      co_await world.recv(0, proven, {.tag = cue_tag + 1});
      continue;
    }
    const auto awake = co_await as_result(with_timeout(hear(world, 1), pause / 4));
    proven = !awake.has_value();
    if (proven) co_await hear(world, 1);
    for (int peer = 1; peer < world.size(); ++peer) co_await world.send(peer, proven, {.tag = cue_tag + 1});
  }
}

task<> pass_turns(int count) {
  for (int turn = 0; turn < count; ++turn) co_await yield();
}

std::size_t beyond_any_queue() { return std::min(here.largest * 16, std::size_t{16} << 20); }

}  // namespace colane::conformance
