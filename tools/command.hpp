#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace colane::tools {

inline constexpr int exit_bad_usage = 2;

/// One flag, option or list of arguments, and where its value goes. Only main.cpp sees the parser, which is slow to
/// compile.
struct parameter {
  std::string names;  ///< Such as "-n,--processes"; without a dash it is positional.
  std::variant<bool*, int*, std::string*> value;
  std::string help;
  bool required = false;
};

/// One subcommand of `colane`.
struct command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<parameter> parameters;
  /// Whether the first word that is no parameter, and all after it, go to `action` untouched.
  bool takes_a_program = false;
  /// Returns the exit status. It keeps the parameters' values alive, and what it throws is printed.
  std::function<int(const std::vector<std::string>& program)> action;
  /// A command that has these has no `action`.
  std::vector<command> subcommands;
};

/// Gives `value`, or throws `invalid_argument` naming the `option` if it is out of range.
int within(std::string_view option, int value, int least, int most);

command run_command();
command info_command();
command explain_command();
command tune_command();
command bench_command();

}  // namespace colane::tools
