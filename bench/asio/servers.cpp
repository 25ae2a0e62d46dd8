// A message is its length in four bytes, and then its content. Both ends read as much as has arrived.

#include "bench/asio/driver.hpp"
#include "bench/common/data.hpp"

#include <asio/detached.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>

#include <array>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace bench::over_asio {
namespace {

using asio::ip::tcp;
using stream = tcp::socket::rebind_executor<executor>::other;
using acceptor = tcp::acceptor::rebind_executor<executor>::other;
using length = std::uint32_t;

job echo(stream client, bool batched) {
  client.set_option(tcp::no_delay(true));
  std::vector<std::byte> data(16 * kib);
  for (std::size_t held = 0;;) {
    if (held == data.size()) data.resize(2 * held);
    const std::size_t got = co_await client.async_read_some(asio::buffer(data) + held, awaited);
    held += got;
    std::size_t parsed = 0;
    for (length size = 0; held - parsed >= sizeof size; parsed += sizeof size + size) {
      std::memcpy(&size, &data[parsed], sizeof size);
      if (held - parsed < sizeof size + size) break;
      if (!batched) co_await asio::async_write(client, asio::buffer(&data[parsed], sizeof size + size), awaited);
    }
    if (batched && parsed > 0) co_await asio::async_write(client, asio::buffer(data, parsed), awaited);
    held -= parsed;
    std::memmove(data.data(), data.data() + parsed, held);
  }
}

job serve(acceptor& door, bool batched) {
  for (;;) {
    stream client = co_await door.async_accept(awaited);
    asio::co_spawn(door.get_executor(), echo(std::move(client), batched), asio::detached);
  }
}

struct client {
  stream server;
  traffic requests;
  traffic answers;
  std::vector<std::byte> frames;
};

job ask(client& self, std::size_t windows) {
  const auto size = static_cast<length>(self.answers.flows.front().room().size());
  self.frames.resize(echo_depth * (sizeof size + size));
  for (; windows > 0; --windows) {
    std::byte* frame = self.frames.data();
    for (flow& each : self.requests.flows) {
      std::memcpy(frame, &size, sizeof size);
      std::memcpy(frame + sizeof size, each.next().data(), size);
      frame += sizeof size + size;
    }
    co_await asio::async_write(self.server, asio::buffer(self.frames), awaited);
    co_await asio::async_read(self.server, asio::buffer(self.frames), awaited);
    frame = self.frames.data();
    for (flow& each : self.answers.flows) {
      std::memcpy(each.room().data(), frame + sizeof size, size);
      each.arrived();
      frame += sizeof size + size;
    }
  }
}

job visit(executor loop, tcp::endpoint address, std::size_t visits) {
  for (; visits > 0; --visits) {
    stream server(loop);
    co_await server.async_connect(address, awaited);
    server.set_option(tcp::no_delay(true));
    std::array<length, 3> frame{2 * sizeof(length), static_cast<length>(visits)};
    co_await asio::async_write(server, asio::buffer(frame), awaited);
    frame = {};
    co_await asio::async_read(server, asio::buffer(frame), awaited);
    if (frame[1] != visits) wrong_data("visit", visits);
  }
}

figures time_clients(const trial& measured, const tcp::endpoint& address) {
  asio::io_context loop(1);
  if (measured.name == "connect") {
    return time_batches({}, measured, 1, [&](std::size_t visits) {
      start(loop, visit(loop.get_executor(), address, visits));
      finish(loop);
    });
  }
  std::vector<client> clients;
  while (clients.size() < echo_clients) {
    clients.push_back({stream(loop), traffic::for_echo(measured, true), traffic::for_echo(measured, false), {}});
    clients.back().server.connect(address);
    clients.back().server.set_option(tcp::no_delay(true));
  }
  figures result = time_batches({}, measured, echo_clients * echo_depth, [&](std::size_t windows) {
    for (client& each : clients) start(loop, ask(each, windows));
    finish(loop);
  });
  for (const client& each : clients) each.answers.check();
  return result;
}

figures measure(const trial& measured) {
  asio::io_context loop(1);
  acceptor door(loop.get_executor(), {asio::ip::address_v4::loopback(), 0});
  const tcp::endpoint address = door.local_endpoint();
  start(loop, serve(door, measured.name == "echo_batched"));
  const std::jthread server([&] {
    pin_to_nth_core(1);
    loop.run();
  });
  figures result;
  std::jthread([&] {
    pin_to_nth_core(0);
    result = time_clients(measured, address);
  }).join();
  loop.stop();
  return result;
}

}  // namespace
}  // namespace bench::over_asio

int main(int argc, char** argv) {
  return bench::over_asio::run(bench::servers_suite(), bench::over_asio::measure, 2, argc, argv);
}
