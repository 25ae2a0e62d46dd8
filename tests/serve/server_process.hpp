#pragma once

#include "tests/support/child.hpp"

#include <catch2/catch.hpp>

#include <string>

namespace colane::testing {

/// Waits until an example server says where it listens.
inline std::string address_of(const child& server) {
  const std::string before = "listening on ";
  REQUIRE(server.says(before));
  const std::string text = server.output();
  const std::size_t from = text.find(before) + before.size();
  return text.substr(from, text.find_first_of(" \n", from) - from);
}

}  // namespace colane::testing
