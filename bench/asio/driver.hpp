#pragma once

// Asio 1.22 does not recognise the coroutines of newer clangs.
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1

#include "bench/common/blocking.hpp"
#include "bench/common/placement.hpp"

#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/use_awaitable.hpp>

#include <cstdio>
#include <exception>

namespace bench::over_asio {

// A named executor, which is quicker than the type-erased default.
using executor = asio::io_context::executor_type;
using job = asio::awaitable<void, executor>;
inline constexpr asio::use_awaitable_t<executor> awaited;

/// An error leaves the context's `run`.
inline void start(asio::io_context& loop, job work) {
  asio::co_spawn(loop.get_executor(), std::move(work), [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  });
}

inline void finish(asio::io_context& loop) {
  loop.run();
  loop.restart();
}

/// The `main` of a twin, which is one process, and starts a thread for each of its other `ranks`.
inline int run(const suite& definition, figures (*measure)(const trial&), int ranks, int argc, char** argv) try {
  const request asked = read_command_line(definition, {ordinary_memory, unaligned_memory}, argc, argv);
  suite alone = definition;
  alone.pairwise = false;
  print(definition, {"Asio", "", ranks, measure_each({}, alone, asked, measure)}, asked.json);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}

}  // namespace bench::over_asio
