#include <colane/base/error.hpp>
#include <colane/sched/system_reactor.hpp>

#include <utility>
// Asio 1.22 uses std::exchange without including it.
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/steady_timer.hpp>

namespace colane::detail {
namespace {

class asio_reactor final : public system_reactor {
 public:
  ~asio_reactor() override {
    for (auto& entry : streams_) entry.second.release();
  }

  [[nodiscard]] std::string_view name() const noexcept override { return "asio"; }

 private:
  using executor_type = asio::io_context::executor_type;
  using stream = asio::posix::basic_stream_descriptor<executor_type>;
  using clock = std::chrono::steady_clock;

  void arm(ticket which) noexcept override {
    stream& watched = streams_.try_emplace(which.number, context_).first->second;
    // Should this fail, the wait ends at once and is tried again, which degrades to polling the descriptor.
    asio::error_code ignored;
    if (!watched.is_open()) watched.assign(which.number, ignored);
    const stream::wait_type event = which.kind == interest::output_once ? stream::wait_write : stream::wait_read;
    watched.async_wait(event, [this, which](asio::error_code /*status*/) { deliver(which, false); });
  }

  void disarm(ticket which) noexcept override {
    if (const auto entry = streams_.extract(which.number)) entry.mapped().release();
  }

  // Asio's timers use a timerfd, so they are finer than epoll's milliseconds.
  void block(time_point deadline) noexcept override {
    if (deadline != time_point::max()) {
      alarm_.expires_at(deadline);
      alarm_.async_wait([](asio::error_code /*status*/) {});
    }
    context_.run_one();
    alarm_.cancel();
  }

  void collect() noexcept override { context_.poll(); }

  asio::io_context context_{1};
  asio::executor_work_guard<executor_type> never_out_of_work_{context_.get_executor()};
  asio::basic_waitable_timer<clock, asio::wait_traits<clock>, executor_type> alarm_{context_};
  std::unordered_map<int, stream> streams_;
};

}  // namespace

std::unique_ptr<system_reactor> make_asio_reactor() {
  try {
    return std::make_unique<asio_reactor>();
  } catch (const std::system_error& failure) {
    if (failure.code().category() == error_category()) throw;
    throw os_error("setting up Asio's reactor", failure.code().value());
  }
}

}  // namespace colane::detail
