#pragma once

#include <colane/job/address.hpp>
#include <colane/job/handshake.hpp>
#include <colane/job/service.hpp>
#include <colane/job/wire.hpp>

#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace colane::job {

/// One control message. Its descriptors are dropped unless the channel is a Unix socket.
struct parcel {
  blob body;
  std::vector<detail::descriptor> descriptors;
};

/// A connected socket that carries a handshake and then parcels. It reads no byte before it is asked to, so the socket
/// can be handed on. Callbacks come from the service, and may destroy the channel.
class channel {
 public:
  using parcel_handler = std::function<void(parcel)>;
  /// Gets an errno, or 0 if the other end closed. It comes only while something is being read.
  using end_handler = std::function<void(int)>;

  static constexpr std::size_t default_limit = std::size_t{64} << 20;

  channel(service& loop, detail::descriptor socket);

  [[nodiscard]] int socket() const noexcept { return socket_.get(); }
  void on_end(end_handler handler) { on_end_ = std::move(handler); }

  /// Runs `steps` to their verdict.
  void shake_hands(const handshake& steps, std::function<void(const handshake&)> then);

  /// Reads one parcel. One that is longer than `limit` ends the channel with EMSGSIZE.
  void receive(parcel_handler then, std::size_t limit = default_limit);
  /// Reads parcels until the channel ends.
  void receive_all(parcel_handler each);

  /// Queues a parcel. If the socket is broken, that shows in what is read.
  void send(parcel message);
  void send(blob body) { send(parcel{std::move(body)}); }
  /// The same for a body that goes to many.
  void send(const std::shared_ptr<const blob>& body, std::vector<detail::descriptor> descriptors = {});
  /// Whether the kernel has taken all that was sent, or never will.
  [[nodiscard]] bool flushed() const noexcept { return outgoing_.empty(); }

  /// Gives up the socket. The channel must be destroyed next.
  detail::descriptor release() noexcept { return socket_.release(); }

 private:
  struct piece {
    std::shared_ptr<const blob> bytes;
    std::vector<detail::descriptor> descriptors;
    std::size_t written = 0;
  };

  void continue_handshake(const std::shared_ptr<handshake>& steps, std::function<void(const handshake&)> then);
  void read(std::size_t size, parcel_handler then);
  void fill();
  void end(int failure);
  void write(blob bytes, std::vector<detail::descriptor> descriptors = {});
  void write(piece next);
  void flush();

  watched_socket socket_;
  alarm retry_;
  bool passes_descriptors_;
  end_handler on_end_;
  parcel incoming_;
  std::size_t filled_ = 0;
  parcel_handler on_filled_;
  std::deque<piece> outgoing_;
};

/// Says in words what an `end_handler` got.
std::string describe_end(int failure);

}  // namespace colane::job
