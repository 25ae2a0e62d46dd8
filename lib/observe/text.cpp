#include <colane/observe/text.hpp>

#include <nlohmann/json.hpp>

namespace colane::observe {

std::string json_string(std::string_view bytes) {
  return nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string valid_utf8(std::string_view bytes) { return nlohmann::json::parse(json_string(bytes)).get<std::string>(); }

}  // namespace colane::observe
