#include "tests/sched/fixture.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace colane::testing {

std::pair<int, std::string> in_child_process(int (*body)()) {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    (void)std::signal(SIGABRT, SIG_DFL);
    ::dup2(ends[1], STDERR_FILENO);
    ::alarm(30);
    ::_exit([body]() noexcept { return body(); }());
  }
  ::close(ends[1]);
  std::string text;
  for (char letter = 0; ::read(ends[0], &letter, 1) == 1;) text += letter;
  ::close(ends[0]);
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  return {status, text};
}

}  // namespace colane::testing
