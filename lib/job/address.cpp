#include <colane/base/error.hpp>
#include <colane/base/text.hpp>
#include <colane/job/address.hpp>

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace colane::job {
namespace {

constexpr std::size_t unix_name_offset = offsetof(sockaddr_un, sun_path) + 1;

void set_option(int socket, int level, int name, int value) {
  if (::setsockopt(socket, level, name, &value, sizeof value) != 0) throw detail::os_error("setsockopt", errno);
}

bool is_dialable(const ifaddrs& entry) {
  // A link that has just come up, as in a new container, has its carrier up to a second before it counts as running.
  constexpr unsigned has_carrier = 1U << 16;  // IFF_LOWER_UP, whose header clashes with the C library's
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) return false;
  if ((entry.ifa_flags & (IFF_RUNNING | has_carrier)) == 0) return false;
  if (entry.ifa_addr->sa_family != AF_INET6) return entry.ifa_addr->sa_family == AF_INET;
  // A link-local address means nothing without the dialling host's own name for the interface.
  return !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr);
}

}  // namespace

address::address(const sockaddr* from, socklen_t size) : size_(size) { std::memcpy(&storage_, from, size); }

address address::on_this_host(const std::string& name) {
  sockaddr_un place{.sun_family = AF_UNIX};
  if (name.size() >= sizeof place.sun_path) throw error(errc::invalid_argument, "too long a socket name: " + name);
  name.copy(place.sun_path + 1, name.size());
  return {reinterpret_cast<const sockaddr*>(&place), static_cast<socklen_t>(unix_name_offset + name.size())};
}

std::vector<address> address::resolve(const std::string& host, std::uint16_t port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int failure = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first);
  if (failure != 0) throw error(errc::refused, fmt::format("cannot resolve {}: {}", host, ::gai_strerror(failure)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<address> found;
  for (const addrinfo* at = first; at != nullptr; at = at->ai_next) found.push_back({at->ai_addr, at->ai_addrlen});
  return found;
}

std::vector<address> address::resolve(const std::string& host_and_port) {
  const std::size_t colon = host_and_port.rfind(':');
  const auto port = detail::whole_number<std::uint16_t>(host_and_port.substr(colon + 1));
  if (colon == std::string::npos || !port) {
    throw error(errc::invalid_argument, fmt::format("\"{}\" is not HOST:PORT", host_and_port));
  }
  const bool bracketed = host_and_port.starts_with('[') && host_and_port[colon - 1] == ']';
  return resolve(bracketed ? host_and_port.substr(1, colon - 2) : host_and_port.substr(0, colon), *port);
}

address address::of(int socket) {
  address found;
  ::getsockname(socket, found.raw(), &found.size_);
  return found;
}

address address::of_peer(int socket) {
  address found;
  ::getpeername(socket, found.raw(), &found.size_);
  return found;
}

bool address::is_loopback() const { return host().starts_with("127.") || host() == "::1"; }

std::string address::host() const {
  std::array<char, NI_MAXHOST> text{};
  if (is_unix() || ::getnameinfo(raw(), size_, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) return {};
  // A socket that listens on both families shows IPv4 addresses as IPv6 ones.
  constexpr std::string_view mapped = "::ffff:";
  return text.data() + (std::string_view(text.data()).starts_with(mapped) ? mapped.size() : 0);
}

std::uint16_t address::port() const noexcept {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  return ntohs(reinterpret_cast<const sockaddr_in*>(&storage_)->sin_port);
}

std::string address::to_string() const {
  if (is_unix()) {
    if (size_ <= unix_name_offset) return "a process on this host";
    return "unix:" + std::string(reinterpret_cast<const char*>(&storage_) + unix_name_offset, size_ - unix_name_offset);
  }
  const std::string numeric = host();
  return (numeric.find(':') == std::string::npos ? numeric : "[" + numeric + "]") + ":" + std::to_string(port());
}

detail::descriptor address::open() const {
  auto socket = detail::descriptor::checked(::socket(storage_.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                            "cannot open a socket");
  // Accepted sockets inherit this from their listener.
  if (!is_unix()) set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

int address::connect(int socket) const noexcept {
  return ::connect(socket, raw(), size_) == 0 || errno == EINPROGRESS ? 0 : errno;
}

detail::descriptor address::listen() const {
  detail::descriptor socket = open();
  if (!is_unix()) set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (storage_.ss_family == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), raw(), size_) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    const int failure = errno;
    throw detail::os_error("cannot listen on " + to_string(), failure);
  }
  return socket;
}

detail::descriptor listen_everywhere(std::uint16_t port) {
  const bool has_ipv6 = static_cast<bool>(detail::descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  return address::resolve(has_ipv6 ? "::" : "0.0.0.0", port).front().listen();
}

std::vector<std::string> own_hosts(const std::vector<std::string>& interfaces) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw detail::os_error("cannot list the network interfaces", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<std::string> hosts;
  const auto add = [&](std::string_view interface) {
    for (const ifaddrs* at = first; at != nullptr; at = at->ifa_next) {
      if (!is_dialable(*at) || (!interface.empty() && interface != at->ifa_name)) continue;
      const socklen_t size = at->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      hosts.push_back(address(at->ifa_addr, size).host());
    }
  };
  if (interfaces.empty()) add("");
  std::ranges::for_each(interfaces, add);
  if (hosts.empty() && !interfaces.empty()) {
    throw error(errc::invalid_argument, fmt::format("COLANE_INTERFACES is \"{}\", but none of those is up with an "
                                                    "address that other hosts can dial",
                                                    fmt::join(interfaces, ",")));
  }
  return hosts;
}

void prefer(std::vector<std::string>& hosts, const std::string& best) {
  const auto found = std::ranges::find(hosts, best);
  if (found != hosts.end()) std::rotate(hosts.begin(), found, found + 1);
}

void keep_alive(int socket) {
  if (address::of(socket).is_unix()) return;
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 3);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 8000);
}

int connect_outcome(int socket) noexcept {
  int failure = 0;
  socklen_t size = sizeof failure;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &size);
  return failure;
}

bool is_silence(int failure) noexcept {
  return failure == ETIMEDOUT || failure == EHOSTUNREACH || failure == ENETUNREACH;
}

bool is_same_user(int socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

}  // namespace colane::job
