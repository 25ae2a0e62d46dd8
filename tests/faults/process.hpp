#pragma once

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>

namespace colane::testing {

struct ending {
  int status;  ///< The signal's number, negated, if one ended it.
  std::string errors;
};

/// Runs `main` in a process of its own.
class process {
 public:
  template <class Main>
  explicit process(Main main) : id_(::fork()) {
    if (id_ != 0) return;
    ::alarm(40);
    for (const int number : {SIGABRT, SIGSEGV}) std::signal(number, SIG_DFL);
    ::dup2(errors_, STDERR_FILENO);
    ::_exit(main());
  }

  [[nodiscard]] ending wait() const {
    int status = 0;
    ::waitpid(id_, &status, 0);
    std::string errors(4096, ' ');
    errors.resize(static_cast<std::size_t>(::pread(errors_, errors.data(), errors.size(), 0)));
    ::close(errors_);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), errors};
  }

 private:
  int errors_ = ::memfd_create("errors", MFD_CLOEXEC);
  pid_t id_;
};

}  // namespace colane::testing
