// A user's program, built outside Bazel against the installed library.
#include <colane/colane.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

using namespace std::chrono_literals;

colane::task<void> vote(colane::team world) {
  std::array<int, 1> stop{world.rank()};
  co_await world.allreduce(stop, colane::max);
  std::printf("rank %d: the vote is %d\n", world.rank(), stop[0]);
}

colane::task<void> train(colane::team world) {
  std::vector<float> gradients(1 << 24, 1.0f);
  co_await colane::when_all(world.allreduce(gradients, colane::sum),
                            colane::with_priority(colane::priority::high, vote(world)));
  if (world.rank() == 1) gradients.assign(gradients.size(), 0.0f);
  if (world.rank() == 0) co_await world.send(1, gradients, {.tag = 7});
  if (world.rank() == 1) co_await colane::with_timeout(world.recv(0, gradients, {.tag = 7}), 30s);
  std::printf("rank %d: %td gradients are 2\n", world.rank(), std::count(gradients.begin(), gradients.end(), 2.0f));
}

int main() { return colane::run(train); }
