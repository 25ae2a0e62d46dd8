#pragma once

// A request's tag is its key. An empty request gets the value, which is empty if there is none. Any other request puts
// itself as the value, and is answered with nothing. Each lane answers its own requests, in order and with their tags.

#include <sys/resource.h>

namespace kv {

inline constexpr const char* default_address = "127.0.0.1:7001";

/// A connection takes three descriptors, and the usual soft limit is 1024.
inline void allow_many_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace kv
