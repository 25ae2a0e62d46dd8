// Data-parallel training: every rank fits the same weights to its own samples. The gradients are averaged on the normal
// lane, while a vote on stopping runs beside them on the high lane and never waits behind them.
#include <colane/colane.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t parameters = 1 << 18;
constexpr int most_steps = 200;
constexpr float learning_rate = 0.5F;
constexpr float tolerance = 1e-3F;

float true_weight(std::size_t index) { return static_cast<float>(index % 17) - 8; }

// Each rank's samples are biased. The biases cancel over the team, so no rank could find the weights alone.
float bias_of(const colane::team& world) { return static_cast<float>(2 * world.rank() + 1 - world.size()) / 8; }

float largest_error(const std::vector<float>& weights) {
  float largest = 0;
  for (std::size_t i = 0; i < parameters; ++i) largest = std::max(largest, std::abs(weights[i] - true_weight(i)));
  return largest;
}

colane::task<bool> vote_to_stop(colane::team world, bool satisfied) {
  co_await world.allreduce(satisfied, colane::logical_and);  // high, inherited from the task
  co_return satisfied;
}

colane::task<void> train(colane::team world) {
  std::vector<float> weights(parameters);
  colane::buffer<float> gradients(parameters);  // a std::vector works too, with one more copy
  float last_change = 1;
  int steps = 0;

  for (bool stop = false; !stop && steps < most_steps; ++steps) {
    for (std::size_t i = 0; i < parameters; ++i) gradients[i] = weights[i] - (true_weight(i) + bias_of(world));

    const auto results = co_await colane::when_all(
        world.allreduce(gradients, colane::avg),
        colane::with_priority(colane::priority::high, vote_to_stop(world, last_change < tolerance / 10)));
    stop = std::get<1>(results);

    last_change = 0;
    for (std::size_t i = 0; i < parameters; ++i) {
      weights[i] -= learning_rate * gradients[i];
      last_change = std::max(last_change, std::abs(learning_rate * gradients[i]));
    }
  }

  // Results have the same bits on every rank, so the last rank's copy of the model equals the first's.
  const int last = world.size() - 1;
  if (last != 0 && world.rank() == last) co_await world.send(0, weights, {.tag = 7});
  if (world.rank() != 0) co_return;
  std::vector<float> copy = weights;
  if (last != 0) co_await colane::with_timeout(world.recv(last, copy, {.tag = 7}), 60s);

  if (copy != weights) throw std::runtime_error("the ranks' models differ");
  if (largest_error(weights) > tolerance) throw std::runtime_error("training did not converge");
  std::printf("%d rank%s fitted %zu weights in %d steps; the largest error is %.1e\n", world.size(),
              last == 0 ? "" : "s", parameters, steps, largest_error(weights));
}

}  // namespace

int main() { return colane::run(train); }
