#include <colane/observe/text.hpp>

#include <nlohmann/json.hpp>

namespace colane::observe {

std::string json_string(std::string_view bytes) {
  std::string text = nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  // JSON allows both of these as they are. But some versions of Perfetto refuse a whole file for a bare DEL, and others
  // take any quote after a backslash for an escaped one.
  for (std::size_t at = 0; (at = text.find('\x7f', at)) != std::string::npos;) text.replace(at, 1, R"(\u007f)");
  if (bytes.ends_with('\\')) text.replace(text.size() - 2, 1, "u005c");
  return text;
}

std::string valid_utf8(std::string_view bytes) { return nlohmann::json::parse(json_string(bytes)).get<std::string>(); }

}  // namespace colane::observe
