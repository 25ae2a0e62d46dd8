#include "bench/asio/driver.hpp"
#include "bench/common/data.hpp"

#include <asio/experimental/channel.hpp>
#include <asio/post.hpp>

namespace bench::over_asio {
namespace {

using channel = asio::experimental::channel<executor, void(std::error_code, std::size_t)>;

job take_turns(executor loop, std::size_t turns) {
  for (; turns > 0; --turns) co_await asio::post(loop, awaited);
}

[[gnu::noinline]] job count(std::size_t& counted) {
  ++counted;
  co_return;
}

job call(std::size_t& counted, std::size_t calls) {
  for (; calls > 0; --calls) co_await count(counted);
}

job produce(channel& queue, std::size_t items) {
  for (std::size_t item = 0; item < items; ++item) co_await queue.async_send(std::error_code(), item, awaited);
}

job consume(channel& queue, std::size_t items) {
  for (std::size_t item = 0; item < items; ++item) {
    const std::size_t got = co_await queue.async_receive(awaited);
    if (got != item) wrong_data("item", item);
  }
}

job spawn(asio::io_context& loop, std::size_t& counted, std::size_t groups) {
  for (std::size_t group = 1; group <= groups; ++group) {
    for (std::size_t each = 0; each < tasks_together; ++each) start(loop, count(counted));
    while (counted < group * tasks_together) co_await asio::post(loop.get_executor(), awaited);
  }
}

figures measure(const trial& measured) {
  asio::io_context loop(ASIO_CONCURRENCY_HINT_UNSAFE);
  channel queue(loop.get_executor(), 1);
  return time_batches({}, measured, tasks_together, [&](std::size_t groups) {
    std::size_t counted = 0;
    if (measured.name == "yield") {
      for (std::size_t each = 0; each < tasks_together; ++each) start(loop, take_turns(loop.get_executor(), groups));
    } else if (measured.name == "channel") {
      start(loop, produce(queue, groups * tasks_together));
      start(loop, consume(queue, groups * tasks_together));
    } else if (measured.name == "spawn") {
      start(loop, spawn(loop, counted, groups));
    } else {
      start(loop, call(counted, groups * tasks_together));
    }
    finish(loop);
  });
}

}  // namespace
}  // namespace bench::over_asio

int main(int argc, char** argv) {
  return bench::over_asio::run(bench::tasks_suite(), bench::over_asio::measure, 1, argc, argv);
}
