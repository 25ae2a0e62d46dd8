#pragma once

#include <colane/colane.hpp>

#if defined(ASIO_STANDALONE)
#include <colane/asio.hpp>

#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/use_awaitable.hpp>
#endif

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

/// What the manual's shorter samples take for granted. They are compiled and never run.
namespace context {

using namespace std::chrono_literals;

inline int rank, size, peer, left, right, rows, n, heartbeat;
inline std::vector<float> a, b, gradients, left_halo, right_halo, left_edge, right_edge;

inline colane::task<void> train(colane::team /*world*/) { co_return; }
inline colane::task<void> control_loop(colane::team /*world*/) { co_return; }
inline colane::task<int> count_votes(colane::team /*world*/) { co_return 0; }
inline void compute_gradients(const colane::team& /*workers*/, std::vector<float>& /*into*/) {}
inline void compute_inner(int /*row*/) {}
inline std::string read_file(const std::string& name) { return name; }

inline bool fails(const char* place, int (*program)()) {
  const int status = program();
  std::printf("%s ended with %d\n", place, status);
  return status != 0;
}

}  // namespace context
