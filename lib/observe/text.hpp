#pragma once

#include <string>
#include <string_view>

namespace colane::observe {

/// Any bytes as a JSON string, with its quotes. What is not UTF-8 becomes U+FFFD.
std::string json_string(std::string_view bytes);
/// The same replacement alone.
std::string valid_utf8(std::string_view bytes);

}  // namespace colane::observe
