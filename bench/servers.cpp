// The last rank is the server, and the first has all the clients.

#include "bench/common/data.hpp"
#include "bench/driver.hpp"

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace bench {
namespace {

using colane::connection;
using colane::message;

task<void> echo(connection client) {
  for (;;) {
    const message got = co_await client.recv_message();
    co_await client.send(got);
  }
}

task<void> take_requests(connection client, colane::channel<message>& requests) {
  for (;;) {
    message got = co_await client.recv_message();
    co_await requests.send(std::move(got));
  }
}

task<void> answer_together(connection client, colane::channel<message>& requests) {
  std::vector<decltype(client.send(message()))> answers;
  for (;;) {
    std::optional<message> next = co_await requests.recv();
    for (; next; next = requests.try_recv()) answers.push_back(client.send(std::move(*next)));
    co_await colane::when_all(answers);
    answers.clear();
  }
}

task<void> echo_batched(connection client) {
  colane::channel<message> requests(64);
  co_await colane::when_all(take_requests(client, requests), answer_together(client, requests));
}

task<figures> serve(colane::listener door, bool batched) {
  const auto accept = [&](colane::task_group& clients) -> task<void> {
    for (;;) {
      connection client = co_await door.accept();
      clients.spawn(colane::as_result((batched ? echo_batched : echo)(std::move(client))));
    }
  };
  co_await colane::with_task_group(accept);
  co_return figures();
}

struct client {
  connection server;
  traffic requests;
  traffic answers;
};

task<void> ask(client& self, std::size_t windows) {
  std::vector<decltype(self.server.send(bytes()))> sends;
  std::vector<decltype(self.server.recv(bytes()))> receives;
  for (; windows > 0; --windows) {
    sends.clear();
    receives.clear();
    for (flow& each : self.requests.flows) sends.push_back(self.server.send(each.next()));
    for (const flow& each : self.answers.flows) receives.push_back(self.server.recv(each.room()));
    co_await colane::when_all(colane::when_all(receives), colane::when_all(sends));
    for (flow& each : self.answers.flows) each.arrived();
  }
}

task<void> ask_all(std::vector<client>& clients, std::size_t windows) {
  std::vector<task<void>> asking;
  for (client& each : clients) asking.push_back(ask(each, windows));
  co_await colane::when_all(asking);
}

task<void> visit(std::string address, std::size_t visits) {
  for (std::size_t answer = 0; visits > 0; --visits) {
    const connection server = co_await colane::connect(address);
    co_await server.send(visits);
    co_await server.recv(answer);
    if (answer != visits) wrong_data("visit", visits);
    co_await server.close();
  }
}

task<figures> time_clients(team world, const trial& measured, std::string address) {
  const bool visits = measured.name == "connect";
  std::vector<client> clients;
  while (world.rank() == 0 && !visits && clients.size() < echo_clients) {
    connection server = co_await colane::connect(address);
    clients.push_back({server, traffic::for_echo(measured, true), traffic::for_echo(measured, false)});
  }
  const repeater repeat = [&](std::size_t count) {
    return visits ? visit(address, world.rank() == 0 ? count : 0) : ask_all(clients, count);
  };
  figures result = co_await time_batches(world, measured, visits ? 1 : echo_clients * echo_depth, repeat);
  for (const client& each : clients) {
    each.answers.check();
    co_await each.server.close();
  }
  co_await world.barrier();
  co_return result;
}

task<figures> measure(team world, const trial& measured) {
  const int server = world.size() - 1;
  std::array<char, 64> address{};
  colane::listener door;
  if (world.rank() == server) {
    door = co_await colane::listen("127.0.0.1:0");
    door.address().copy(address.data(), address.size() - 1);
  }
  co_await world.broadcast(address, server);
  task<figures> timing = time_clients(world, measured, address.data());
  if (world.rank() != server) {
    figures result = co_await timing;
    co_return result;
  }
  co_await colane::when_any(std::move(timing), serve(door, measured.name == "echo_batched"));
  co_return figures();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(bench::servers_suite(), bench::measure, argc, argv); }
