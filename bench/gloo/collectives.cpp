#include "bench/common/blocking_loops.hpp"
#include "bench/gloo/driver.hpp"

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>

#include <vector>

namespace bench::over_gloo {
namespace {

template <class Options>
Options from_to(const context& ranks, std::span<float> in, std::span<float> out) {
  Options options(ranks);
  if (!in.empty()) options.setInput(in.data(), in.size());
  if (!out.empty()) options.setOutput(out.data(), out.size());
  return options;
}

/// Returns false if Gloo has no such call.
bool call(const context& ranks, const company& world, collective kind, const collective_data& data, int root) {
  const std::span<float> in = data.in(root);
  const std::span<float> out = data.out(root);
  const auto& counts = data.counts();
  switch (kind) {
    case collective::barrier: world.barrier(); break;
    case collective::allreduce: allreduce(ranks, in, out, gloo::sum<float>); break;
    case collective::broadcast: {
      auto options = from_to<gloo::BroadcastOptions>(ranks, {}, root == world.rank ? in : out);
      options.setRoot(root);
      gloo::broadcast(options);
      break;
    }
    case collective::reduce: {
      // Every rank works in its output.
      auto options = from_to<gloo::ReduceOptions>(ranks, in, data.out(world.rank));
      options.setRoot(root);
      options.setReduceFunction(kernel{gloo::sum<float>});
      gloo::reduce(options);
      break;
    }
    case collective::gather: {
      auto options = from_to<gloo::GatherOptions>(ranks, in, out);
      options.setRoot(root);
      gloo::gather(options);
      break;
    }
    case collective::scatter: {
      std::vector<float*> blocks;
      for (std::size_t offset = 0; offset < in.size(); offset += out.size()) blocks.push_back(&in[offset]);
      gloo::ScatterOptions options(ranks);
      if (!blocks.empty()) options.setInputs(blocks, out.size());
      options.setOutput(out.data(), out.size());
      options.setRoot(root);
      gloo::scatter(options);
      break;
    }
    case collective::allgather: {
      auto options = from_to<gloo::AllgatherOptions>(ranks, in, out);
      gloo::allgather(options);
      break;
    }
    case collective::allgatherv: {
      gloo::AllgathervOptions options(ranks);
      options.setInput(in.data(), in.size());
      options.setOutput(out.data(), counts);
      gloo::allgatherv(options);
      break;
    }
    case collective::alltoall: {
      auto options = from_to<gloo::AlltoallOptions>(ranks, in, out);
      gloo::alltoall(options);
      break;
    }
    case collective::alltoallv: {
      gloo::AlltoallvOptions options(ranks);
      options.setInput(in.data(), {counts.begin(), counts.end()});
      options.setOutput(out.data(), {data.out_counts().begin(), data.out_counts().end()});
      gloo::alltoallv(options);
      break;
    }
    default: return false;
  }
  return true;
}

figures measure(const context& ranks, const company& world, const trial& measured) {
  const collective_shape& shape = shape_of(measured.name);
  const collective_data data(shape, measured, world.rank, world.size);
  if (!call(ranks, world, shape.kind, data, 0)) return {};
  return time_collective(world, measured, data, [&](int root) { call(ranks, world, shape.kind, data, root); });
}

}  // namespace
}  // namespace bench::over_gloo

int main(int argc, char** argv) {
  return bench::over_gloo::run(bench::collectives_suite(), bench::over_gloo::measure, argc, argv);
}
