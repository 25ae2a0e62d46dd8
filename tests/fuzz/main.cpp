// The libFuzzer targets share one program, since linking it takes longer than a short run. FUZZ_TARGET picks one.
#include "tests/fuzz/targets.hpp"

#include <cstdlib>
#include <string_view>

namespace {

auto chosen_target() {
  const char* const variable = std::getenv("FUZZ_TARGET");
  const std::string_view name = variable != nullptr ? variable : "";
  if (name == "wire") return colane::fuzz::wire;
  if (name == "handshake") return colane::fuzz::handshake;
  colane::fuzz::require(name == "tuning", "FUZZ_TARGET must be wire, handshake or tuning");
  return colane::fuzz::tuning;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const auto target = chosen_target();
  colane::fuzz::input data(bytes, size);
  target(data);
  return 0;
}
