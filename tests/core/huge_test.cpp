#include <colane/colane.hpp>

#include <catch2/catch.hpp>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

namespace colane {
namespace {

TEST_CASE("a message over 4 GiB arrives whole") {
  constexpr std::size_t count = (std::size_t{4} << 30) / 8 + 12'345;
  // Untouched pages of the source are never backed, so only the receiver needs that much memory.
  const std::unique_ptr<std::uint64_t, void (*)(void*)> memory(static_cast<std::uint64_t*>(std::calloc(count, 8)),
                                                               std::free);
  REQUIRE(memory != nullptr);
  const std::span source(memory.get(), count);
  for (std::size_t i = 0; i < count; i += 1'000'003) source[i] = ~i;
  source.back() = 1;
  const std::string transport = GENERATE("shm", "tcp");
  CAPTURE(transport);
  bool whole = false;
  const auto main = [&](team world) -> task<> {
    if (world.rank() == 1) {
      co_await world.send(0, source);
      co_return;
    }
    const message got = co_await world.recv_message(1);
    whole = got.bytes == source.size_bytes() && std::memcmp(got.data(), source.data(), got.bytes) == 0;
  };
  REQUIRE(run({.ranks = 2, .transports = transport}, main) == 0);
  CHECK(whole);
}

}  // namespace
}  // namespace colane
