#include <colane/colane.hpp>

#include "tests/faults/process.hpp"

#include <catch2/catch.hpp>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

namespace colane {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> statics_have_gone = false;
std::atomic<int> finished = 0;

/// Makes a link, and uses what a cancellation and an error's text need.
task<> work_with(team world, int peer) {
  int heard = 0;
  co_await when_all(world.send(peer, 1), world.recv(peer, heard));
  const auto late = co_await as_result(with_timeout(world.recv(peer, heard, {.tag = 1}), 1ms));
  if (late.error().code().message() != "timed_out") std::_Exit(2);
}

TEST_CASE("ranks go on unharmed while another thread's exit destroys the statics") {
  const auto main = [] {
    ::mallopt(M_PERTURB, 0x5a);
    // Handlers run last to first, so this one follows the destructors of all that the job has made.
    std::atexit([] {
      statics_have_gone = true;
      while (finished < 4) std::this_thread::sleep_for(1ms);
      std::_Exit(0);
    });
    return 1 + run({.ranks = 5, .pin = false, .spin_us = 0}, [](team world) -> task<> {
             if (world.rank() < 4) co_await work_with(world, world.rank() ^ 1);
             if (world.rank() == 0) co_await world.send(4, 0);
             if (world.rank() == 4) {
               co_await world.recv_message(0);
               std::exit(0);
             }
             while (!statics_have_gone) co_await sleep_for(1ms);
             co_await work_with(world, world.rank() ^ 3);
             ++finished;
             co_await sleep_for(1h);
           });
  };
  const testing::ending end = testing::process(main).wait();
  CAPTURE(end.errors);
  CHECK(end.status == 0);
}

}  // namespace
}  // namespace colane
