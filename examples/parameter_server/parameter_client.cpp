// Each rank is a worker that pulls a parameter_server's weights towards a target, and asks for reports meanwhile. When
// all are done, rank 0 stops the server.   parameter_client [ADDRESS]
#include <colane/colane.hpp>

#include "protocol.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace {

using namespace std::chrono_literals;
using colane::priority;
using colane::task;

constexpr int steps = 60;

// Gives the largest distance of a weight from its target.
task<float> train(colane::connection server, int workers) {
  std::vector<float> values(parameters::count);
  for (int step = 0;; ++step) {
    co_await server.recv(values, {.lane = priority::normal});
    float largest = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float distance = values[i] - static_cast<float>(i % 7) / 6;
      largest = std::max(largest, std::abs(distance));
      values[i] = distance / static_cast<float>(workers);
      if (i % 4096 == 0) co_await colane::yield();
    }
    if (step == steps) co_return largest;
    co_await server.send(values);
  }
}

task<std::uint64_t> order(colane::connection server, parameters::command wanted) {
  std::uint64_t applied = 0;
  co_await server.send(wanted, {.lane = priority::high});
  co_await server.recv(applied, {.lane = priority::high});
  co_return applied;
}

task<void> watch(colane::connection server, std::vector<double>& times, const bool& done) {
  do {
    const auto start = std::chrono::steady_clock::now();
    co_await order(server, parameters::command::report);
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    co_await colane::sleep_for(1ms);
  } while (!done);
}

task<void> work(colane::team world, const char* address) {
  const colane::connection server = co_await colane::connect(address);
  co_await world.barrier();
  std::vector<double> times;
  bool done = false;
  float distance = co_await colane::with_task_group([&](colane::task_group& group) -> task<float> {
    group.spawn(priority::high, watch(server, times, done));
    const float left = co_await train(server, world.size());
    done = true;
    co_return left;
  });
  std::ranges::sort(times);
  std::printf("worker %d: %zu reports during training, median %.0f us\n", world.rank(), times.size(),
              times[times.size() / 2]);

  co_await world.allreduce(distance, colane::min);  // as the last worker to finish saw it
  if (world.rank() != 0) co_return;
  const std::uint64_t applied = co_await order(server, parameters::command::stop);
  std::printf("%ju steps left the weights within %.4f of their targets\n", std::uintmax_t{applied}, distance);
  if (distance > 0.01F) throw std::runtime_error("the weights did not converge");
}

}  // namespace

int main(int argc, char** argv) {
  return colane::run(
      [&](const colane::team& world) { return work(world, argc > 1 ? argv[1] : parameters::default_address); });
}
