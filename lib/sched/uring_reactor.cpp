#include <colane/base/error.hpp>
#include <colane/sched/system_reactor.hpp>

#include <liburing.h>
#include <poll.h>

#include <bit>
#include <cerrno>

namespace colane::detail {
namespace {

// Older kernels count the ring against RLIMIT_MEMLOCK, so it is small. Completions that overflow wait in the kernel.
constexpr unsigned ring_entries = 32;

class uring_reactor final : public system_reactor {
 public:
  uring_reactor() {
    // Where it can, the kernel raises a flag in the ring instead of interrupting a rank that computes.
    int status = io_uring_queue_init(ring_entries, &ring_, IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG);
    if (status == -EINVAL) status = io_uring_queue_init(ring_entries, &ring_, 0);
    if (status < 0) throw os_error("setting up io_uring", -status);
    // This feature came with multishot polls, which have no flag of their own.
    if ((ring_.features & IORING_FEAT_RSRC_TAGS) == 0) {
      io_uring_queue_exit(&ring_);
      throw error(errc::refused, "setting up io_uring: it needs Linux 5.13 or newer");
    }
  }
  ~uring_reactor() override { io_uring_queue_exit(&ring_); }

  [[nodiscard]] std::string_view name() const noexcept override { return "io_uring"; }

 private:
  void arm(ticket which) noexcept override {
    io_uring_sqe& request = next_request();
    if (which.kind == interest::input_always) {
      io_uring_prep_poll_multishot(&request, which.number, POLLIN);
    } else {
      io_uring_prep_poll_add(&request, which.number, which.kind == interest::input_once ? POLLIN : POLLOUT);
    }
    io_uring_sqe_set_data64(&request, std::bit_cast<std::uint64_t>(which));
  }

  void disarm(ticket which) noexcept override {
    io_uring_sqe& request = next_request();
    io_uring_prep_cancel64(&request, std::bit_cast<std::uint64_t>(which), 0);
    io_uring_sqe_set_data64(&request, std::bit_cast<std::uint64_t>(ticket{-1, 0, which.kind}));
    io_uring_submit(&ring_);
  }

  void block(time_point deadline) noexcept override {
    if (deadline == time_point::max()) {
      io_uring_submit_and_wait(&ring_, 1);
      return;
    }
    const time_point present = now();
    if (deadline <= present) return;
    const auto left = std::chrono::nanoseconds(deadline - present).count();
    __kernel_timespec timeout{.tv_sec = left / std::nano::den, .tv_nsec = left % std::nano::den};
    io_uring_cqe* first = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &first, 1, &timeout, nullptr);
  }

  void collect() noexcept override {
    if (io_uring_sq_ready(&ring_) > 0) io_uring_submit(&ring_);
    for (io_uring_cqe* event = nullptr; io_uring_peek_cqe(&ring_, &event) == 0;) {
      const auto which = std::bit_cast<ticket>(event->user_data);
      // A poll ends when the ring overflows, or when the thread that submitted it exits.
      const bool still_armed = (event->flags & IORING_CQE_F_MORE) != 0;
      io_uring_cqe_seen(&ring_, event);
      deliver(which, still_armed);
    }
  }

  std::optional<bool> peek_at_kernel() noexcept override {
    constexpr unsigned held_back = IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW;
    return io_uring_cq_ready(&ring_) > 0 || (IO_URING_READ_ONCE(*ring_.sq.kflags) & held_back) != 0;
  }

  io_uring_sqe& next_request() noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) io_uring_submit(&ring_);
    io_uring_sqe* const request = io_uring_get_sqe(&ring_);
    if (request == nullptr) abort_with("the kernel takes no more io_uring requests; COLANE_REACTOR=asio avoids them");
    return *request;
  }

  io_uring ring_{};
};

}  // namespace

std::unique_ptr<system_reactor> make_uring_reactor() { return std::make_unique<uring_reactor>(); }

}  // namespace colane::detail
