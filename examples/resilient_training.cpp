// Training that survives the death of any rank. After each step the ranks agree on whether it worked everywhere. If
// not, the survivors make a smaller team, deal the samples anew and redo the step.
//
//   colane run -n 4 --keep-going resilient_training 0     rank 0 is killed in the middle of an allreduce
#include <colane/colane.hpp>

#include <cmath>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::size_t parameters = 1 << 18;
constexpr int samples = 8;
constexpr int steps = 10;
constexpr int fatal_step = 4;
constexpr float learning_rate = 0.5F;

float true_weight(std::size_t index) { return static_cast<float>(index % 17) - 8; }

// The samples' biases cancel only if each is counted exactly once.
void sum_own_samples(const colane::team& workers, const std::vector<float>& weights, std::vector<float>& gradients) {
  gradients.assign(parameters, 0);
  for (int sample = workers.rank(); sample < samples; sample += workers.size()) {
    const auto bias = static_cast<float>(2 * sample + 1 - samples);
    for (std::size_t i = 0; i < parameters; ++i) gradients[i] += weights[i] - (true_weight(i) + bias);
  }
}

colane::task<void> crash_if(bool doomed) {
  co_await colane::yield();
  if (doomed) static_cast<void>(std::raise(SIGKILL));
}

colane::task<void> train(colane::team world, int victim) {
  colane::team workers = world;
  std::vector<float> weights(parameters);
  std::vector<float> gradients;

  for (int step = 0; step < steps;) {
    sum_own_samples(workers, weights, gradients);
    const auto summed = co_await colane::as_result(colane::when_all(
        workers.allreduce(gradients, colane::sum), crash_if(world.rank() == victim && step == fatal_step)));

    // An allreduce may succeed on only some ranks, so none uses the sum before all have it.
    const bool all_have_it = co_await workers.agree(summed.has_value());
    if (all_have_it) {
      for (std::size_t i = 0; i < parameters; ++i) weights[i] -= learning_rate * gradients[i] / samples;
      ++step;
    } else {
      workers = co_await workers.shrink();
      if (workers.rank() == 0) std::printf("step %d failed; %d ranks redo it\n", step, workers.size());
    }
  }

  // Each step halves the error, without rounding, so a step that was lost or done twice would show.
  const float reached = 1 - std::ldexp(1.0F, -steps);
  for (std::size_t i = 0; i < parameters; ++i) {
    if (weights[i] != reached * true_weight(i)) throw std::runtime_error("the weights are wrong");
  }
  std::printf("rank %d, one of %d, has the right weights\n", world.rank(), workers.size());
}

}  // namespace

int main(int argc, char** argv) {
  const int victim = argc > 1 ? std::stoi(argv[1]) : colane::no_peer;
  return colane::run([victim](const colane::team& world) { return train(world, victim); });
}
