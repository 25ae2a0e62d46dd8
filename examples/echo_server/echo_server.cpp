// Sends every message back on the lane that it came on.   echo_server [ADDRESS]
#include <colane/colane.hpp>

#include <cstdio>

namespace {

colane::task<void> echo(colane::connection client) {
  for (;;) {
    const colane::message got = co_await client.recv_message({.tag = colane::any_tag});
    co_await client.send(got, {.tag = got.tag, .priority = got.priority});
  }
}

colane::task<void> serve(const char* address) {
  const colane::listener door = co_await colane::listen(address);
  std::printf("listening on %s\n", door.address().c_str());
  (void)std::fflush(stdout);

  co_await colane::with_task_group([&](colane::task_group& clients) -> colane::task<void> {
    for (;;) {
      colane::connection client = co_await door.accept();
      clients.spawn(colane::as_result(echo(std::move(client))));  // a client's end, good or bad, is its own affair
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  return colane::run({.ranks = 1}, [&](const colane::team&) { return serve(argc > 1 ? argv[1] : "127.0.0.1:7000"); });
}
