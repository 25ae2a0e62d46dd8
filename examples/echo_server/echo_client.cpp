// Sends a text on each lane, and prints what comes back.   echo_client [ADDRESS [TEXT]]
#include <colane/colane.hpp>

#include <cstdio>
#include <string>

namespace {

colane::task<void> call(const char* address, std::string text) {
  const colane::connection server = co_await colane::connect(address);
  for (const colane::priority lane : colane::lanes) {
    std::string answer(text.size(), ' ');
    co_await server.send(text, {.priority = lane});
    const colane::status got = co_await server.recv(answer);
    std::printf("%s lane over %s: %s\n", got.priority == colane::priority::high ? "high" : "normal",
                server.link_info().transport.c_str(), answer.c_str());
  }
  co_await server.close();
}

}  // namespace

int main(int argc, char** argv) {
  return colane::run({.ranks = 1}, [&](const colane::team&) {
    return call(argc > 1 ? argv[1] : "127.0.0.1:7000", argc > 2 ? argv[2] : "hello");
  });
}
