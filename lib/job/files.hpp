#pragma once

#include <string>

namespace colane::job {

/// The text of a file; empty if it cannot be read.
std::string read_file(const std::string& path);

enum class if_present : bool { keep, replace };

/// Makes a file that only this user can read, and that nobody sees half written.
void write_private_file(const std::string& path, const std::string& text, if_present action);

}  // namespace colane::job
