#pragma once

#include <colane/base/descriptor.hpp>
#include <colane/base/priority.hpp>
#include <colane/core/wire.hpp>
#include <colane/job/serve/protocol.hpp>

#include <string>

namespace colane::testing {

/// A blocking socket to a listener without a key, for saying what `connect` never would.
class raw_socket {
 public:
  explicit raw_socket(const std::string& address);

  /// Returns false once the server has hung up.
  bool write(detail::const_bytes bytes) const;  // NOLINT(*-use-nodiscard)
  void send_parcel(const job::blob& body) const;
  [[nodiscard]] job::blob read_parcel() const;
  /// Everything until the server hangs up. Throws if it does not within half a minute.
  std::string read_to_end() const;  // NOLINT(*-use-nodiscard)
  /// Returns the verdict in words.
  std::string shake_hands(std::uint32_t version = job::protocol_version) const;  // NOLINT(*-use-nodiscard)
  /// Shakes hands, says hello and returns the pass.
  serve::pass greet() const;  // NOLINT(*-use-nodiscard)

 private:
  [[nodiscard]] job::blob read(std::size_t size) const;

  detail::descriptor socket_;
};

/// Both lanes over TCP, on which it sends any frame and reads none.
struct raw_client {
  explicit raw_client(const std::string& address);

  raw_socket line;
  per_lane<raw_socket> lane;
};

job::blob frame(core::wire::kind what, std::uint64_t argument = 0, const job::blob& payload = {});
job::blob announcement(std::uint64_t transfer, std::uint64_t size);

}  // namespace colane::testing
