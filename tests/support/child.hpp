#pragma once

#include "tests/support/process_state.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

namespace colane::testing {

/// Whether `condition` comes true in the time given.
template <class Condition>
bool eventually(Condition condition, std::chrono::milliseconds patience = std::chrono::seconds(30)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// A shell command in a process group of its own, which ends with this object. Its output and errors are kept.
class child {
 public:
  explicit child(const std::string& command) {
    ::fcntl(output_.get(), F_SETFL, O_APPEND);
    const std::string line = "exec env " + command;
    process_ = ::fork();
    ::setpgid(process_, process_);
    if (process_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(output_.get(), STDOUT_FILENO);
    ::dup2(output_.get(), STDERR_FILENO);
    ::execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
    ::_exit(127);
  }
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child() {
    ::kill(-process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  [[nodiscard]] pid_t id() const { return process_; }
  void signal(int number) const { ::kill(process_, number); }
  [[nodiscard]] std::string output() const { return contents_of(output_); }

  /// Waits until the output holds `part` that many times.
  [[nodiscard]] bool says(const std::string& part, int times = 1) const {
    return eventually([&] { return occurrences(output(), part) >= times; });
  }

  /// Waits for the exit status: 128 and the number for a signal, or -1 if it does not end.
  [[nodiscard]] int status() const {
    siginfo_t end{};
    // It stays a zombie, so that its id is still ours when the group is killed.
    const auto has_ended = [&] {
      return ::waitid(P_PID, static_cast<id_t>(process_), &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid != 0;
    };
    if (!eventually(has_ended)) return -1;
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
  }

 private:
  detail::descriptor output_{::memfd_create("output", MFD_CLOEXEC)};
  pid_t process_;
};

/// A path that nothing uses yet, in the test's own folder.
inline std::string fresh_path() {
  static int count = 0;
  const char* const folder = std::getenv("TEST_TMPDIR");
  return std::string(folder != nullptr ? folder : "/tmp") + "/" + std::to_string(::getpid()) + "-" +
         std::to_string(++count);
}

}  // namespace colane::testing
