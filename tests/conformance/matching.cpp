// Which receive gets which message.
#include "tests/conformance/scenario.hpp"
#include "tests/conformance/support.hpp"

#include <algorithm>
#include <array>

namespace colane::conformance {
namespace {

/// Every small size, and those near each power of two, where a protocol may change; long and short ones alternate.
std::vector<std::size_t> awkward_sizes() {
  std::vector<std::size_t> rising;
  for (std::size_t size = 0; size <= 65; ++size) rising.push_back(size);
  for (std::size_t edge = 128; edge <= here.largest; edge *= 2) {
    for (std::size_t header = 40; header > 0 && edge <= 65536; header -= 8) {
      rising.insert(rising.end(), {edge - header, edge - header + 1});
    }
    rising.insert(rising.end(), {edge - 1, edge, edge + 1});
  }
  std::vector<std::size_t> mixed;
  for (std::size_t i = 0; i < rising.size(); ++i)
    mixed.push_back(rising[i % 2 == 0 ? rising.size() - 1 - i / 2 : i / 2]);
  return mixed;
}

task<> transfer(team world, std::size_t size, std::uint64_t id, operation_options sent, operation_options wanted,
                call_site where = call_site::current()) {
  if (world.rank() == 1) co_await send_sample(world, 0, size, id, sent);
  if (world.rank() != 0) co_return;
  const status got = co_await recv_sample(world, 1, size, id, wanted, where);
  expect(got.source == 1 && got.tag == sent.tag.value && got.priority == sent.lane_for(priority::normal),
         "the status to give the message's source, tag and lane", where);
}

task<> order_holds_across_sizes(team world) {
  for (const first there : {first::message, first::receive}) {
    const operation_options options{.priority = there == first::message ? priority::high : priority::normal};
    for (const operation_options& each : {options, operation_options{.tag = ~0ULL}}) {
      std::vector<task<>> transfers;
      for (const std::size_t size : awkward_sizes()) {
        transfers.push_back(transfer(world, size, transfers.size(), each, {.tag = each.tag}));
      }
      co_await pair_up(world, there, std::move(transfers));
    }
  }
}

task<> order_holds_one_at_a_time(team world) {
  for (const std::size_t size : awkward_sizes()) co_await transfer(world, size, size, {}, {});
}

task<> tags_have_64_bits(team world) {
  std::vector<std::uint64_t> tags{0, ~0ULL, ~0ULL - 1};
  for (unsigned bit = 0; bit < 64; ++bit) tags.push_back(1ULL << bit);
  if (world.rank() == 0) std::reverse(tags.begin(), tags.end());
  for (const first there : {first::message, first::receive}) {
    std::vector<task<>> transfers;
    for (const std::uint64_t tag : tags) {
      transfers.push_back(transfer(world, tag % 3 == 1 ? 8 : 70'000, tag, {.tag = tag}, {.tag = tag}));
    }
    co_await pair_up(world, there, std::move(transfers));
  }
}

task<> any_tag_keeps_the_senders_order(team world) {
  for (const first there : {first::message, first::receive}) {
    std::vector<task<>> transfers;
    for (std::uint64_t id = 0; id < 12; ++id) {
      transfers.push_back(transfer(world, id % 3 == 0 ? here.largest : id, id, {.tag = 20 - id}, {.tag = any_tag}));
    }
    co_await pair_up(world, there, std::move(transfers));
  }
}

task<> oldest_fitting_receive_wins(team world) {
  struct pattern {
    int source;
    operation_options options;
  };
  std::array<pattern, 5> patterns{{{any_source, {.tag = any_tag}},
                                   {1, {.tag = 5}},
                                   {1, {.tag = any_tag, .lane = priority::normal}},
                                   {any_source, {.tag = 5}},
                                   {1, {.tag = 5, .lane = priority::normal}}}};
  for (std::size_t round = 0; round < patterns.size(); ++round) {
    std::rotate(patterns.begin(), patterns.begin() + 1, patterns.end());
    std::vector<task<>> mine;
    for (const pattern& each : patterns) {
      const std::uint64_t id = mine.size();
      mine.push_back(world.rank() == 0 ? as_task(recv_sample(world, each.source, 8, id, each.options))
                                       : send_sample(world, 0, 8, id, {.tag = 5}));
    }
    co_await pair_up(world, first::receive, std::move(mine));
  }
}

task<> any_source_keeps_each_senders_order(team world) {
  constexpr std::uint64_t count = 30;
  const auto size_of = [](std::uint64_t number) { return number % 5 == 2 ? here.largest / 4 : number + 8; };
  std::vector<task<>> sends;
  for (std::uint64_t number = 0; number < count; ++number) {
    sends.push_back(send_sample(world, 0, size_of(number), world.rank() * count + number, {.tag = number}));
  }
  if (world.rank() != 0) {
    co_await when_all(sends);
    co_return;
  }
  std::vector<std::uint64_t> next(world.size());
  for (std::uint64_t left = count * (world.size() - 1); left > 0; --left) {
    const message got = co_await world.recv_message(any_source, {.tag = any_tag});
    expect(got.tag == next.at(got.source)++, "each sender's messages in order");
    expect(got.size() == size_of(got.tag) && holds(got, got.source * count + got.tag), "that sender's sample");
  }
}

task<> receive_can_be_limited_to_a_lane(team world) {
  for (const first there : {first::message, first::receive}) {
    for (const std::size_t size : {std::size_t{8}, here.largest}) {
      for (const priority sent_first : lanes) {
        std::vector<task<>> transfers;
        for (const priority lane : lanes) {
          transfers.push_back(transfer(world, size, static_cast<int>(lane), {.priority = lane}, {.lane = lane}));
        }
        if ((sent_first == priority::high) == (world.rank() == 0)) std::swap(transfers[0], transfers[1]);
        co_await pair_up(world, there, std::move(transfers));
      }
    }
  }
}

task<> receive_matches_either_lane(team world) {
  for (const priority sent : lanes) {
    for (const priority wanted : lanes) {
      std::vector<task<>> transfers;
      transfers.push_back(transfer(world, 100, 1, {.priority = sent}, {.priority = wanted}));
      co_await pair_up(world, first::receive, std::move(transfers));
    }
  }
}

task<> operations_are_lazy(team world) {
  if (world.rank() == 1) {
    [[maybe_unused]] const auto dropped = world.send(0, 1);
    auto made_first = world.send(0, 3);
    auto made_second = world.send(0, 2);
    co_await made_second;
    auto moved = std::move(made_first);
    co_await moved;
  }
  if (world.rank() != 0) co_return;
  int got = 0;
  [[maybe_unused]] const auto dropped = world.recv(1, got);
  for (const int wanted : {2, 3}) {
    co_await world.recv(1, got);
    expect(got == wanted, "messages in the order in which their sends started");
  }
}

task<> bad_arguments_leave_the_team_usable(team world) {
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  int got = 0;
  for (const int bad : {world.size(), 4711, -17}) {
    const std::string named = std::to_string(bad);
    const auto sent = co_await as_result(world.send(bad, -1));
    expect_error(sent, errc::invalid_argument, named);
    const auto received = co_await as_result(world.recv(bad, got));
    expect_error(received, errc::invalid_argument, named);
    const auto to_nobody = co_await as_result(world.sendrecv(bad, -1, previous, got));
    expect_error(to_nobody, errc::invalid_argument, named);
    const auto from_nobody = co_await as_result(world.sendrecv(next, -1, bad, got));
    expect_error(from_nobody, errc::invalid_argument, named);
  }
  const auto to_anybody = co_await as_result(world.send(any_source, -1));
  expect_error(to_anybody, errc::invalid_argument, "any_source");
  const auto untagged = co_await as_result(world.send(next, -1, {.tag = any_tag}));
  expect_error(untagged, errc::invalid_argument, "any_tag");
  co_await world.send(next, world.rank());
  co_await world.barrier();
  const auto both_ways = co_await as_result(world.sendrecv(next, -1, previous, got, {.tag = any_tag}));
  expect_error(both_ways, errc::invalid_argument, "any_tag");
  co_await world.recv(previous, got);
  expect(got == previous, "no refused send to have gone out");
}

}  // namespace

std::vector<scenario> matching_scenarios() {
  return {
      {"order_holds_across_sizes", order_holds_across_sizes},
      {"order_holds_one_at_a_time", order_holds_one_at_a_time},
      {"tags_have_64_bits", tags_have_64_bits},
      {"any_tag_keeps_the_senders_order", any_tag_keeps_the_senders_order},
      {"oldest_fitting_receive_wins", oldest_fitting_receive_wins},
      {"any_source_keeps_each_senders_order", any_source_keeps_each_senders_order},
      {"receive_can_be_limited_to_a_lane", receive_can_be_limited_to_a_lane},
      {"receive_matches_either_lane", receive_matches_either_lane},
      {"operations_are_lazy", operations_are_lazy},
      {"bad_arguments_leave_the_team_usable", bad_arguments_leave_the_team_usable},
  };
}

}  // namespace colane::conformance
