#pragma once

#include "bench/common/blocking.hpp"
#include "bench/common/collective_data.hpp"
#include "bench/common/data.hpp"

namespace bench {

/// A row of `p2p` in which a message bounces, by the library's `send(bytes)` and `receive(ball)`.
template <class Send, class Receive>
figures time_bounces(const company& world, const trial& measured, Send send, Receive receive) {
  if (partner_of(world.rank, world.size) < 0) return time_batches(world, measured, 1, [](std::size_t /*unused*/) {});
  const bool serves = world.rank == 0;
  ball message(measured, serves);
  figures result = time_batches(world, measured, 2, [&](std::size_t round_trips) {
    for (; round_trips > 0; --round_trips) {
      if (serves) send(message.data());
      receive(message);
      message.arrived();
      if (!serves) send(message.data());
    }
  });
  message.check();
  return result;
}

/// A row of `allreduce`, in which `sum(values)` is the library's call.
template <class Sum>
figures time_allreduce(const company& world, const trial& measured, Sum sum) {
  const auto data = collective_data::for_allreduce_in_place(measured, world.rank, world.size);
  const auto repeat = [&, values = data.in()](std::size_t calls) {
    for (; calls > 0; --calls) {
      touch(values);
      sum(values);
    }
  };
  figures result = time_batches(world, measured, 1, repeat);
  data.prepare();
  repeat(1);
  data.check();
  return result;
}

/// A row of `collectives`, in which `call(root)` is the library's call.
template <class Call>
figures time_collective(const company& world, const trial& measured, const collective_data& data, const Call& call) {
  rotation roots(world.size);
  const auto repeat = [&](std::size_t calls) {
    for (; calls > 0; --calls) {
      const int root = roots.next();
      touch(data.in(root));
      call(root);
      touch(data.out(root));
    }
  };
  repeat(data.shape().calls_to_link(world.size));
  figures result = time_batches(world, measured, 1, repeat);
  data.prepare();
  repeat(1);
  data.check(roots.current());
  return result;
}

}  // namespace bench
