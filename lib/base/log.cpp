#include <colane/base/log.hpp>

#include <cstdio>

namespace colane::detail {

void log(std::string_view text) noexcept {
  (void)std::fprintf(stderr, "colane: %.*s\n", static_cast<int>(text.size()), text.data());
}

}  // namespace colane::detail
