#include <colane/base/descriptor.hpp>
#include <colane/base/error.hpp>
#include <colane/job/files.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace colane::job {

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

void write_private_file(const std::string& path, const std::string& text, if_present action) {
  const std::string what = "cannot write " + path;
  std::string draft = path + ".XXXXXX";
  const auto file = detail::descriptor::checked(::mkostemp(draft.data(), O_CLOEXEC), what.c_str());
  errno = ENOSPC;  // what a short write means
  const bool done = ::write(file.get(), text.data(), text.size()) == std::ssize(text) && ::fsync(file.get()) == 0 &&
                    (action == if_present::replace ? ::rename(draft.c_str(), path.c_str()) == 0
                                                   : ::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int failure = errno;
  ::unlink(draft.c_str());
  if (!done) throw detail::os_error(what, failure);
}

void allow_descriptors(std::int64_t count) {
  constexpr rlim_t for_everything_else = 512;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp(static_cast<rlim_t>(count) + for_everything_else, limit.rlim_cur, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace colane::job
