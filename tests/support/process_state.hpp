#pragma once

#include <colane/base/descriptor.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace colane::testing {

/// Sets an environment variable, and removes it again.
class scoped_variable {
 public:
  scoped_variable(const char* name, const std::string& value) : name_(name) { ::setenv(name, value.c_str(), 1); }
  scoped_variable(const scoped_variable&) = delete;
  scoped_variable& operator=(const scoped_variable&) = delete;
  ~scoped_variable() { ::unsetenv(name_); }

 private:
  const char* name_;
};

/// All that has been written to a file so far.
inline std::string contents_of(const detail::descriptor& file) {
  struct stat status{};
  ::fstat(file.get(), &status);
  std::string text(static_cast<std::size_t>(status.st_size), '\0');
  text.resize(static_cast<std::size_t>(::pread(file.get(), text.data(), text.size(), 0)));
  return text;
}

/// Keeps what is written to standard error while it lives.
class captured_errors {
 public:
  captured_errors() {
    ::fcntl(file_.get(), F_SETFL, O_APPEND);
    ::dup2(file_.get(), STDERR_FILENO);
  }
  captured_errors(const captured_errors&) = delete;
  captured_errors& operator=(const captured_errors&) = delete;
  ~captured_errors() { ::dup2(original_.get(), STDERR_FILENO); }

  [[nodiscard]] std::string text() const { return contents_of(file_); }

 private:
  detail::descriptor original_{::dup(STDERR_FILENO)};
  detail::descriptor file_{::memfd_create("errors", MFD_CLOEXEC)};
};

}  // namespace colane::testing
