#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"
#include "bench/driver.hpp"

namespace bench {
namespace {

task<void> call(team world, collective kind, const collective_data& data, rotation& roots, std::size_t calls) {
  using colane::sum;
  const auto& counts = data.counts();
  for (; calls > 0; --calls) {
    const int root = roots.next();
    const std::span<float> in = data.in(root);
    const std::span<float> out = data.out(root);
    const std::span<float> broadcast_data = root == world.rank() ? in : out;
    touch(in);
    switch (kind) {
      case collective::barrier: co_await world.barrier(); break;
      case collective::fanin: co_await world.fanin(root); break;
      case collective::fanout: co_await world.fanout(root); break;
      case collective::broadcast: co_await world.broadcast(broadcast_data, root); break;
      case collective::reduce: co_await world.reduce(in, out, sum, root); break;
      case collective::allreduce: co_await world.allreduce(in, out, sum); break;
      case collective::gather: co_await world.gather(in, out, root); break;
      case collective::gatherv: co_await world.gatherv(in, out, counts, root); break;
      case collective::scatter: co_await world.scatter(in, out, root); break;
      case collective::scatterv: co_await world.scatterv(in, counts, out, root); break;
      case collective::allgather: co_await world.allgather(in, out); break;
      case collective::allgatherv: co_await world.allgatherv(in, out, counts); break;
      case collective::alltoall: co_await world.alltoall(in, out); break;
      case collective::alltoallv: co_await world.alltoallv(in, counts, out, data.out_counts()); break;
      case collective::reduce_scatter: co_await world.reduce_scatter(in, out, sum); break;
      case collective::reduce_scatterv: co_await world.reduce_scatterv(in, out, counts, sum); break;
      case collective::scan: co_await world.scan(in, out, sum); break;
      case collective::exscan: co_await world.exscan(in, out, sum); break;
    }
    touch(out);
  }
}

task<figures> measure(team world, const trial& measured) {
  const collective_shape& shape = shape_of(measured.name);
  const collective_data data(shape, measured, world.rank(), world.size());
  rotation roots(world.size());
  const repeater repeat = [&](std::size_t calls) { return call(world, shape.kind, data, roots, calls); };
  co_await repeat(shape.calls_to_link(world.size()));
  figures result = co_await time_batches(world, measured, 1, repeat);
  data.prepare();
  co_await repeat(1);
  data.check(roots.current());
  co_return result;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::collectives_suite(), bench::measure, argc, argv); }
