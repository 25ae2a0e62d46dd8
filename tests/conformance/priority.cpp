// The promises about high priority.
#include "tests/conformance/scenario.hpp"
#include "tests/conformance/support.hpp"

#include <atomic>
#include <string>

namespace colane::conformance {
namespace {

task<> high(task<> work) { co_await with_priority(priority::high, work); }

task<> note_after(task<> awaited, std::string& log, char mark) {
  co_await awaited;
  log += mark;
}

task<> wait_for(event& go) { co_await go.wait(); }

task<> set_soon(event& go) {
  co_await yield();
  go.set();
}

task<> high_tasks_run_first(team /*world*/) {
  event go;
  std::string log;
  std::vector<task<>> tasks;
  for (const char mark : {'a', 'b'}) tasks.push_back(note_after(wait_for(go), log, mark));
  for (const char mark : {'A', 'B'}) tasks.push_back(high(note_after(wait_for(go), log, mark)));
  tasks.push_back(set_soon(go));
  co_await when_all(tasks);
  expect(log == "ABab", "ABab, not " + log);
}

task<> take_turns(std::string& log, char mark) {
  for (int turn = 0; turn < 4; ++turn) {
    co_await yield();
    log += mark;
  }
}

task<> high_yield_lets_a_normal_step_run(team /*world*/) {
  std::string log;
  co_await when_all(take_turns(log, 'n'), high(take_turns(log, 'H')));
  expect(log.find('n') < log.rfind('H'), "normal steps between the high ones, not " + log);
  expect(log.find("nn") > log.rfind('H'), "one normal step at a time, not " + log);
}

task<> never_suspend_until(team world, const bool& done) {
  while (!done) co_await world.send(no_peer, 0);
}

task<> finish_after_some_turns(bool& done) {
  co_await pass_turns(3);
  done = true;
}

task<> unbroken_high_work_cannot_livelock(team world) {
  bool done = false;
  co_await when_all(finish_after_some_turns(done), high(never_suspend_until(world, done)));
}

task<> ready_operations_count_against_the_turn(team world) {
  bool done = false;
  co_await when_all(finish_after_some_turns(done), never_suspend_until(world, done));
}

task<> hold_until(mutex& guarded, event& go, std::string& log, char mark) {
  const auto held = co_await guarded.lock();
  co_await go.wait();
  log += mark;
}

task<> mutex_holder_inherits_priority(team /*world*/) {
  mutex guarded;
  event go;
  std::string log;
  std::vector<task<>> tasks;
  tasks.push_back(note_after(wait_for(go), log, 'n'));
  tasks.push_back(hold_until(guarded, go, log, 'h'));
  tasks.push_back(high(hold_until(guarded, go, log, 'W')));
  tasks.push_back(set_soon(go));
  co_await when_all(tasks);
  expect(log == "hWn", "the holder, its high waiter and then the bystander, not " + log);
}

task<> count_normal_steps(std::size_t& steps) {
  for (;; ++steps) co_await yield();
}

task<> copies_are_sliced(team world) {
  const byte_vector out = sample(here.largest, 1);
  byte_vector in(out.size());
  std::size_t steps = 0;
  co_await when_any(high(count_normal_steps(steps)), as_task(world.sendrecv(world.rank(), out, in)));
  expect(holds(in, 1), "the copy to be whole");
  expect(steps >= out.size() / 65536, "a high task to run between slices, not " + std::to_string(steps) + " times");
}

task<> exchange_then_release(team world, std::atomic<bool>& released) {
  int got = 0;
  const auto outcome = co_await as_result(world.sendrecv(1 - world.rank(), 7, got));
  released = true;
  released.notify_one();
  outcome.value();
}

task<> offload_leaves_the_core_free(team world) {
  if (world.rank() > 1) co_return;
  std::atomic<bool> released = false;
  auto blocking = offload([&released] { released.wait(false); });
  co_await when_all(blocking, exchange_then_release(world, released));
}

task<> answer_in_mid_transfer(team world) {
  co_await hear(world, 0);
  co_await pass_turns(20);
  co_await tell(world, 0, priority::high);
}

task<> high_overtakes_bulk(team world) {
  if (world.rank() == 1) {
    co_await when_all(send_sample(world, 0, beyond_any_queue(), 1), tell(world, 0),
                      high(answer_in_mid_transfer(world)));
  }
  if (world.rank() != 0) co_return;
  byte_vector room(beyond_any_queue());
  std::string log;
  co_await hear(world, 1);
  co_await when_all(tell(world, 1, priority::high), note_after(as_task(world.recv(1, room)), log, 'b'),
                    note_after(hear(world, 1), log, 'H'));
  expect(log == "Hb", "a high message to overtake a bulk message that is under way");
  expect(holds(room, 1), "the bulk to be whole");
}

task<> send_in_every_way(team world) {
  co_await world.send(0, 0, {.tag = 1});
  co_await send_sample(world, 0, here.largest, 0, {.tag = 2});
  co_await when_all(world.send(0, 0, {.tag = 3}), with_timeout(world.send(0, 0, {.tag = 4}), 1h));
  co_await with_task_group([&world](task_group& group) -> task<> {
    group.spawn(send_sample(world, 0, 1, 0, {.tag = 5}));
    group.spawn(priority::normal, send_sample(world, 0, 1, 0, {.tag = 6}));
    co_return;
  });
  co_await world.send(0, 0, {.tag = 7, .priority = priority::normal});
  co_await with_priority(priority::normal, world.send(0, 0, {.tag = 8}));
}

task<> priority_is_inherited(team world) {
  if (world.rank() == 1) {
    co_await high(send_in_every_way(world));
    co_await world.send(0, 0, {.tag = 9});
  }
  if (world.rank() != 0) co_return;
  std::string lanes_used;
  for (int tag = 1; tag <= 9; ++tag) {
    const message got = co_await world.recv_message(1, {.tag = tag});
    lanes_used += got.priority == priority::high ? 'H' : 'n';
  }
  expect(lanes_used == "HHHHHnnnn", "HHHHHnnnn, not " + lanes_used);
}

task<> receive_then_answer(team world, int tag, std::string& log, char mark) {
  int got = 0;
  co_await world.recv(world.rank(), got, {.tag = tag});
  log += mark;
  const status answer = co_await world.sendrecv(world.rank(), 0, got, {.tag = tag + 2});
  expect(answer.priority == priority::normal, "a normal task to stay on its lane");
}

task<> send_on_both_lanes(team world) {
  co_await yield();
  co_await when_all(world.send(world.rank(), 0, {.tag = 1}),
                    world.send(world.rank(), 0, {.tag = 2, .priority = priority::high}));
}

task<> high_completion_resumes_first(team world) {
  std::string log;
  co_await when_all(receive_then_answer(world, 1, log, 'n'), receive_then_answer(world, 2, log, 'H'),
                    send_on_both_lanes(world));
  expect(log == "Hn", "the receiver of the high message to run first");
}

}  // namespace

std::vector<scenario> priority_scenarios() {
  return {
      {"high_tasks_run_first", high_tasks_run_first},
      {"high_yield_lets_a_normal_step_run", high_yield_lets_a_normal_step_run},
      {"unbroken_high_work_cannot_livelock", unbroken_high_work_cannot_livelock},
      {"ready_operations_count_against_the_turn", ready_operations_count_against_the_turn},
      {"mutex_holder_inherits_priority", mutex_holder_inherits_priority},
      {"copies_are_sliced", copies_are_sliced},
      {.name = "offload_leaves_the_core_free", .run = offload_leaves_the_core_free, .needs_threads = true},
      {"high_overtakes_bulk", high_overtakes_bulk},
      {"priority_is_inherited", priority_is_inherited},
      {"high_completion_resumes_first", high_completion_resumes_first},
  };
}

}  // namespace colane::conformance
