#pragma once

#include <colane/base/error.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace colane::detail {

/// The newest format of config file that this library reads.
inline constexpr int config_version = 1;

/// One `key = value` of a config file, or a section's header if `key` is empty.
struct config_entry {
  std::string file;
  int line = 0;
  std::string section;  ///< What the brackets above it hold. Empty if there are none, and for `[default]`.
  std::string key;
  std::string value;

  /// The key in lower case, without `colane_`.
  [[nodiscard]] std::string name() const;
  /// Such as "site.conf:7, section [ppn=2], key tune".
  [[nodiscard]] std::string where() const;
  [[nodiscard]] error mistake(const std::string& cause) const;
};

/// The entries of an INI file, in order and without `version`; none if `path` is empty. Throws `invalid_argument` if it
/// cannot be read, is no INI file or has a newer format.
std::vector<config_entry> read_config(const std::string& path);

}  // namespace colane::detail
