// The program's Asio, in its usual namespace, beside the library's own.
#include <colane/asio.hpp>
#include <colane/colane.hpp>

#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/local/connect_pair.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>
#include <catch2/catch.hpp>

#include <thread>

#ifdef asio
#error "the library's name for its own Asio has leaked"
#endif

using namespace std::chrono_literals;
using Catch::Contains;
using colane::errc;
using colane::task;
using colane::use_task;

namespace {

/// A rank on this thread, and an io_context on another.
struct two_loops {
  two_loops() { asio::local::connect_pair(near, far); }
  ~two_loops() { io.stop(); }

  template <class Op>
  errc failure_of(Op op) {
    const auto result = self.block_on(colane::as_result(std::move(op)));
    REQUIRE(!result.has_value());
    return result.error().kind();
  }

  template <class T>
  T spawn(asio::awaitable<T> coroutine) {
    return self.block_on(asio::co_spawn(io, std::move(coroutine), use_task));
  }

  colane::runtime self{{.reactor = "asio"}};
  asio::io_context io;
  asio::local::stream_protocol::socket near{io};
  asio::local::stream_protocol::socket far{io};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::jthread runner{[this] { io.run(); }};
};

task<std::thread::id> nap(asio::io_context& io) {
  asio::steady_timer timer(io, 1ms);
  co_await timer.async_wait(use_task);
  co_return std::this_thread::get_id();
}

/// An Asio operation that calls its handler at once.
template <class... Results>
auto complete_with(Results... results) {
  const auto begin = [=](auto handler) { handler(results...); };
  return asio::async_initiate<const colane::use_task_t&, void(Results...)>(begin, use_task);
}

task<int> sum_of(colane::team world, int value) {
  if (value < 0) throw std::runtime_error("negative");
  co_await colane::yield();
  co_await world.allreduce(value, colane::sum);
  co_return value;
}

asio::awaitable<int> ask_for_sum(colane::runtime& rank, int value) {
  const auto sum = [&] { return sum_of(rank.world(), value); };
  const std::thread::id before = std::this_thread::get_id();
  const int answer = co_await colane::async_run(rank.executor(), sum, asio::use_awaitable);
  co_return std::this_thread::get_id() == before ? answer : -1;
}

asio::awaitable<void> sleep_on(colane::executor rank, colane::event& asleep) {
  const auto sleep = [&] {
    asleep.set();
    return colane::sleep_for(1h);
  };
  co_await colane::async_run(rank, sleep, asio::use_awaitable, colane::priority::high);
}

task<> wait_for(colane::event& happened) { co_await happened; }

}  // namespace

TEST_CASE_METHOD(two_loops, "a task that awaits Asio goes on in its own thread") {
  CHECK(self.block_on(nap(io)) == std::this_thread::get_id());
  self.block_on(asio::post(io, use_task));
}

TEST_CASE_METHOD(two_loops, "composed Asio operations are lazy, run side by side, and give their results") {
  const std::string out(1 << 20, 'x');
  std::string in(out.size(), ' ');
  auto writing = asio::async_write(near, asio::buffer(out), use_task);
  CHECK(far.available() == 0);
  const auto sizes =
      self.block_on(colane::when_all(std::move(writing), asio::async_read(far, asio::buffer(in), use_task)));
  CHECK(std::get<0>(sizes) == out.size());
  CHECK(std::get<1>(sizes) == out.size());
  CHECK((in == out));
}

TEST_CASE_METHOD(two_loops, "several results are a tuple, and an error is thrown") {
  CHECK(self.block_on(complete_with(std::error_code(), 1, 'b')) == std::tuple(1, 'b'));
  near.close();
  std::array<char, 1> in{};
  CHECK_THROWS_WITH(self.block_on(asio::async_read(far, asio::buffer(in), use_task)), Contains("End of file"));
}

TEST_CASE_METHOD(two_loops, "a timeout cancels an Asio operation") {
  std::array<char, 2> in{};
  asio::write(near, asio::buffer("", 1));
  CHECK(failure_of(colane::with_timeout(asio::async_read(far, asio::buffer(in), use_task), 5ms)) == errc::timed_out);
  asio::steady_timer timer(io, 1h);
  CHECK(failure_of(colane::with_timeout(timer.async_wait(use_task), 1ms)) == errc::timed_out);
}

TEST_CASE_METHOD(two_loops, "an operation that Asio drops is an error, not a hang") {
  std::optional<asio::io_context> doomed(std::in_place);
  auto dropped = asio::post(*doomed, use_task);
  const auto destroy = [&]() -> task<> {
    doomed.reset();
    co_return;
  };
  CHECK_THROWS_WITH(self.block_on(colane::when_all(std::move(dropped), destroy())), Contains("Asio dropped"));
}

TEST_CASE_METHOD(two_loops, "an Asio coroutine awaits a task, and gets its value or its error") {
  CHECK(spawn(ask_for_sum(self, 42)) == 42);
  CHECK_THROWS_WITH(spawn(ask_for_sum(self, -1)), "negative");
}

TEST_CASE_METHOD(two_loops, "cancelling an Asio coroutine cancels the operation that it awaits") {
  colane::event asleep;
  self.block_on(colane::when_any(asio::co_spawn(io, sleep_on(self.executor(), asleep), use_task), wait_for(asleep)));
  CHECK(asleep.is_set());
}

TEST_CASE_METHOD(two_loops, "a rank that has ended answers with an error") {
  std::optional<colane::executor> gone;
  std::jthread([&] { gone = colane::runtime().executor(); }).join();
  colane::event asleep;
  CHECK_THROWS_WITH(spawn(sleep_on(*gone, asleep)), Contains("the rank has ended"));
}
