#pragma once

#include "bench/common/blocking.hpp"

#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace bench::over_gloo {

using context = std::shared_ptr<gloo::Context>;
using kernel = void (*)(void*, const void*, const void*, std::size_t);

template <class T>
void allreduce(const context& ranks, std::span<T> in, std::span<T> out, kernel combine) {
  gloo::AllreduceOptions options(ranks);
  if (in.data() != out.data()) options.setInput(in.data(), in.size());
  options.setOutput(out.data(), out.size());
  options.setReduceFunction(combine);
  gloo::allreduce(options);
}

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::invalid_argument(std::string(name) + " is not set");
  return value;
}

/// The `main` of a twin. Gloo has no launcher, so `colane run` starts it. Its ranks meet in the folder `GLOO_STORE`.
inline int run(const suite& definition, figures (*measure)(const context&, const company&, const trial&), int argc,
               char** argv) try {
  const request asked = read_command_line(definition, {ordinary_memory, unaligned_memory}, argc, argv);
  company world{std::stoi(variable("COLANE_RANK")), std::stoi(variable("COLANE_SIZE"))};
  gloo::transport::tcp::attr loopback;
  loopback.hostname = "127.0.0.1";
  auto device = gloo::transport::tcp::CreateDevice(loopback);
  gloo::rendezvous::FileStore store(variable("GLOO_STORE"));
  const auto mesh = std::make_shared<gloo::rendezvous::Context>(world.rank, world.size);
  mesh->connectFullMesh(store, device);
  const context ranks = mesh;
  world.barrier = [&] {
    gloo::BarrierOptions options(ranks);
    gloo::barrier(options);
  };
  world.slowest = [&](double seconds) {
    allreduce<double>(ranks, {&seconds, 1}, {&seconds, 1}, gloo::max<double>);
    return seconds;
  };
  const auto rows =
      measure_each(world, definition, asked, [&](const trial& each) { return measure(ranks, world, each); });
  if (world.rank == 0) print(definition, {"Gloo", "tcp", world.size, rows}, asked.json);
  // A rank that closes its sockets fails every call that the others still have under way.
  store.set("done " + std::to_string(world.rank), {1});
  for (int rank = 0; rank < world.size; ++rank) store.wait({"done " + std::to_string(rank)});
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}

}  // namespace bench::over_gloo
