// A key-value store with one shard per core. All ranks accept clients on one port, and pass a request for another's key
// on to its owner, on the lane that it came on. SIGTERM or SIGINT shuts it down.   kv_server [ADDRESS]
#include <colane/colane.hpp>

#include "protocol.hpp"

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <thread>
#include <unordered_map>

namespace {

using colane::priority;
using colane::task;

// Shared, so that a put can replace a value that is still being sent.
using value = std::shared_ptr<const colane::message>;

class shard {
 public:
  shard(const colane::team& requests, const colane::team& replies) : requests_(requests), replies_(replies) {}

  [[nodiscard]] std::size_t keys() const { return values_.size(); }

  task<void> serve_clients(colane::listener door, colane::task_group& group) {
    for (;;) {
      const colane::connection client = co_await door.accept();
      // A task for each lane, so that a lookup never queues behind a put.
      for (const priority lane : colane::lanes) group.spawn(lane, colane::as_result(serve_client(client, lane)));
    }
  }

  task<void> serve_shards(priority lane) {
    for (;;) {
      colane::message request =
          co_await requests_.recv_message(colane::any_source, {.tag = colane::any_tag, .lane = lane});
      const colane::status asked = request;
      const value reply = apply(std::move(request));
      co_await replies_.send(asked.source, *reply, {.tag = asked.tag});
    }
  }

 private:
  task<void> serve_client(colane::connection client, priority lane) {
    for (;;) {
      colane::message request = co_await client.recv_message({.tag = colane::any_tag, .lane = lane});
      const std::uint64_t key = request.tag;
      const value reply = co_await ask_owner(std::move(request));
      co_await client.send(*reply, {.tag = key});
    }
  }

  task<value> ask_owner(colane::message request) {
    const auto owner = static_cast<int>(request.tag % static_cast<std::uint64_t>(requests_.size()));
    if (owner == requests_.rank()) co_return apply(std::move(request));
    const colane::operation_options route{.tag = request.tag, .lane = request.priority};
    auto both = co_await colane::when_all(replies_.recv_message(owner, route), requests_.send(owner, request, route));
    co_return std::make_shared<colane::message>(std::move(std::get<0>(both)));
  }

  value apply(colane::message request) {
    const std::uint64_t key = request.tag;
    if (request.empty()) {
      const auto found = values_.find(key);
      return found != values_.end() ? found->second : nothing_;
    }
    values_[key] = std::make_shared<colane::message>(std::move(request));
    return nothing_;
  }

  colane::team requests_;
  colane::team replies_;
  std::unordered_map<std::uint64_t, value> values_;
  value nothing_ = std::make_shared<colane::message>();
};

task<void> serve(colane::team world, const char* address, std::stop_token stop) {
  const colane::listener door = co_await colane::listen(address, {.shared = true});
  const colane::team replies = co_await world.dup();
  shard mine(world, replies);
  if (world.rank() == 0) std::printf("listening on %s with %d shards\n", door.address().c_str(), world.size());
  (void)std::fflush(stdout);

  co_await colane::with_task_group([&](colane::task_group& group) -> task<void> {
    for (const priority lane : colane::lanes) group.spawn(lane, mine.serve_shards(lane));
    group.spawn(mine.serve_clients(door, group));
    co_await colane::stopped(stop);
    group.cancel();
  });

  std::size_t keys = mine.keys();
  co_await world.allreduce(keys, colane::sum);
  if (world.rank() == 0) std::printf("stopped with %zu keys\n", keys);
}

// Before any other thread starts, so that all of them inherit the mask.
std::stop_token stop_on_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGINT);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source source;
  std::thread([signals, source]() mutable {
    int number = 0;
    ::sigwait(&signals, &number);
    source.request_stop();
  }).detach();
  return source.get_token();
}

}  // namespace

int main(int argc, char** argv) {
  kv::allow_many_connections();
  const std::stop_token stop = stop_on_signal();
  return colane::run(
      [&](const colane::team& world) { return serve(world, argc > 1 ? argv[1] : kv::default_address, stop); });
}
