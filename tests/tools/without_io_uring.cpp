// Runs a command as Docker's default seccomp profile would: io_uring is refused.
#include "tests/support/system_calls.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

int main(int argc, char** argv) {
  if (argc < 2 || !colane::testing::filter_system_call(SYS_io_uring_setup, SECCOMP_RET_ERRNO | EPERM)) return 125;
  ::execvp(argv[1], argv + 1);
  return 127;
}
