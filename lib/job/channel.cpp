#include <colane/job/channel.hpp>

#include <sys/socket.h>

#include <cerrno>

namespace colane::job {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_descriptors = 16;

struct alignas(cmsghdr) descriptor_space {
  std::array<std::byte, CMSG_SPACE(max_descriptors * sizeof(int))> bytes{};
};

ssize_t receive_some(int socket, detail::bytes into, std::vector<detail::descriptor>& descriptors) {
  iovec data{into.data(), into.size()};
  descriptor_space space;
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
  const ssize_t size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* const extra = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (extra != nullptr && extra->cmsg_level == SOL_SOCKET && extra->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = CMSG_LEN(0); at < extra->cmsg_len; at += sizeof(int)) {
      detail::descriptor received(detail::load<int>(&space.bytes.at(at)));
      if (descriptors.size() < max_descriptors) descriptors.push_back(std::move(received));
    }
  }
  return size;
}

ssize_t send_some(int socket, const_bytes bytes, const std::vector<detail::descriptor>& descriptors) {
  iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
  descriptor_space space;
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    const std::size_t size = descriptors.size() * sizeof(int);
    message.msg_control = &space;
    message.msg_controllen = CMSG_SPACE(size);
    std::byte* at = detail::store(space.bytes.data(), cmsghdr{CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS});
    for (const detail::descriptor& passed : descriptors) at = detail::store(at, passed.get());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

}  // namespace

channel::channel(service& loop, detail::descriptor socket)
    : socket_(loop, std::move(socket)), retry_(loop), passes_descriptors_(address::of(socket_.get()).is_unix()) {}

void channel::shake_hands(const handshake& steps, std::function<void(const handshake&)> then) {
  const auto running = std::make_shared<handshake>(steps);
  write(running->begin());
  continue_handshake(running, std::move(then));
}

void channel::continue_handshake(const std::shared_ptr<handshake>& steps, std::function<void(const handshake&)> then) {
  if (steps->wanted() == 0) return then(*steps);
  read(steps->wanted(), [this, steps, then = std::move(then)](const parcel& received) {
    write(steps->feed(received.body));
    continue_handshake(steps, then);
  });
}

void channel::receive(parcel_handler then, std::size_t limit) {
  read(sizeof(std::uint32_t), [this, limit, then = std::move(then)](parcel header) {
    const auto size = detail::load<std::uint32_t>(header.body.data());
    if (size > limit) return end(EMSGSIZE);
    incoming_ = {blob(size), std::move(header.descriptors)};
    on_filled_ = then;
    fill();
  });
}

void channel::receive_all(parcel_handler each) {
  receive([this, each = std::move(each)](parcel message) {
    receive_all(each);
    each(std::move(message));
  });
}

void channel::read(std::size_t size, parcel_handler then) {
  incoming_ = {blob(size)};
  on_filled_ = std::move(then);
  socket_.when_readable([this] { fill(); });
}

void channel::fill() {
  while (filled_ < incoming_.body.size()) {
    const ssize_t size = receive_some(socket(), std::span(incoming_.body).subspan(filled_), incoming_.descriptors);
    if (size < 0 && errno == EAGAIN) return socket_.when_readable([this] { fill(); });
    if (size <= 0) return end(size == 0 ? 0 : errno);
    filled_ += static_cast<std::size_t>(size);
  }
  filled_ = 0;
  std::exchange(on_filled_, nullptr)(std::move(incoming_));
}

void channel::end(int failure) {
  outgoing_.clear();
  if (on_end_) std::exchange(on_end_, nullptr)(failure);
}

void channel::send(parcel message) {
  send(std::make_shared<const blob>(std::move(message.body)), std::move(message.descriptors));
}

void channel::send(const std::shared_ptr<const blob>& body, std::vector<detail::descriptor> descriptors) {
  if (!passes_descriptors_ || descriptors.size() > max_descriptors) descriptors.clear();
  constexpr std::size_t worth_a_second_call = 4096;
  blob start = encode(static_cast<std::uint32_t>(body->size()));
  if (body->size() < worth_a_second_call) start.insert(start.end(), body->begin(), body->end());
  write(std::move(start), std::move(descriptors));
  if (body->size() >= worth_a_second_call) write(piece{body});
}

void channel::write(blob bytes, std::vector<detail::descriptor> descriptors) {
  if (!bytes.empty()) write(piece{std::make_shared<const blob>(std::move(bytes)), std::move(descriptors)});
}

void channel::write(piece next) {
  outgoing_.push_back(std::move(next));
  if (outgoing_.size() == 1) flush();
}

void channel::flush() {
  while (!outgoing_.empty()) {
    piece& first = outgoing_.front();
    const ssize_t size = send_some(socket(), std::span(*first.bytes).subspan(first.written), first.descriptors);
    if (size < 0) {
      if (errno == EAGAIN) return socket_.when_writable([this] { flush(); });
      // The kernel limits the descriptors that a user has in flight, and has no event for there being room again.
      if (errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM) return retry_.set(5ms, [this] { flush(); });
      return outgoing_.clear();
    }
    first.descriptors.clear();
    first.written += static_cast<std::size_t>(size);
    if (first.written == first.bytes->size()) outgoing_.pop_front();
  }
}

std::string describe_end(int failure) {
  return failure == 0 ? "the connection was closed" : std::generic_category().message(failure);
}

}  // namespace colane::job
