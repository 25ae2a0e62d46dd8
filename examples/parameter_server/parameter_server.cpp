// Holds a model's weights. Workers push gradients in bulk, and commands are answered meanwhile.
//   parameter_server [ADDRESS]
#include <colane/colane.hpp>

#include "protocol.hpp"

#include <cstdio>
#include <vector>

namespace {

using colane::priority;
using colane::task;

constexpr float learning_rate = 0.1F;

struct model {
  std::vector<float> weights = std::vector<float>(parameters::count);
  std::uint64_t steps = 0;
  colane::event stop;
};

task<void> take_gradients(model& shared, colane::connection worker) {
  std::vector<float> gradient(parameters::count);
  for (;;) {
    // Other workers' steps go on meanwhile, so a worker sees some weights fresher than others.
    co_await worker.send(shared.weights);
    const colane::status got = co_await worker.recv(gradient, {.lane = priority::normal});
    if (got.bytes != gradient.size() * sizeof(float)) break;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      shared.weights[i] -= learning_rate * gradient[i];
      if (i % 8192 == 0) co_await colane::yield();  // commands are served only at a co_await
    }
    ++shared.steps;
  }
  co_await worker.close();
}

task<void> obey(model& shared, colane::connection worker) {
  for (;;) {
    parameters::command wanted{};
    co_await worker.recv(wanted, {.lane = priority::high});
    co_await worker.send(std::uint64_t{shared.steps});
    if (wanted == parameters::command::stop) shared.stop.set();
  }
}

task<void> admit(model& shared, colane::listener door, colane::task_group& group) {
  for (;;) {
    const colane::connection worker = co_await door.accept();
    group.spawn(priority::normal, colane::as_result(take_gradients(shared, worker)));
    group.spawn(priority::high, colane::as_result(obey(shared, worker)));
  }
}

task<void> serve(const char* address) {
  model shared;
  const colane::listener door = co_await colane::listen(address, {.max_message = parameters::count * sizeof(float)});
  std::printf("listening on %s\n", door.address().c_str());
  (void)std::fflush(stdout);

  co_await colane::with_task_group([&](colane::task_group& group) -> task<void> {
    group.spawn(admit(shared, door, group));
    co_await shared.stop;
    group.cancel();
  });
  std::printf("stopped after %ju steps\n", std::uintmax_t{shared.steps});
}

}  // namespace

int main(int argc, char** argv) {
  return colane::run({.ranks = 1},
                     [&](const colane::team&) { return serve(argc > 1 ? argv[1] : parameters::default_address); });
}
