#include <colane/base/log.hpp>
#include <colane/colane.hpp>

#include "tools/command.hpp"

#include <CLI/CLI.hpp>

namespace colane::tools {
namespace {

constexpr int exit_bad_usage = 2;

void describe(CLI::App& parser, const std::string& examples) {
  parser.set_version_flag("--version", "colane " + std::string(version), "Print the version and exit");
  parser.footer("Examples:\n" + examples);
}

void add(CLI::App& parser, const parameter& given) {
  const auto add_to = [&]<class T>(T* value) {
    if constexpr (std::is_same_v<T, bool>) {
      return parser.add_flag(given.names, *value, given.help);
    } else {
      return parser.add_option(given.names, *value, given.help);
    }
  };
  std::visit(add_to, given.value)->required(given.required);
}

int dispatch(int argc, char** argv) {
  const std::vector<command> commands{run_command(), info_command(), explain_command(), tune_command()};
  CLI::App parser("Starts and inspects programs that use colane.", "colane");
  describe(parser, "  colane run -n 4 ./train\n  colane info\n  colane run --help");
  parser.require_subcommand(0, 1);
  for (const command& each : commands) {
    CLI::App& sub = *parser.add_subcommand(each.name, each.summary);
    describe(sub, each.examples);
    sub.prefix_command(each.takes_a_program);
    for (const parameter& given : each.parameters) add(sub, given);
  }

  // The parser would take "--" for the end of the subcommand.
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  try {
    parser.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& problem) {
    return parser.exit(problem) == 0 ? 0 : exit_bad_usage;
  }
  for (const command& each : commands) {
    if (!parser.got_subcommand(each.name)) continue;
    std::vector<std::string> program = parser.get_subcommand(each.name)->remaining();
    if (dashes != argv + argc) program.insert(program.end(), dashes + (program.empty() ? 1 : 0), argv + argc);
    return each.action(program);
  }
  std::cerr << parser.help();
  return exit_bad_usage;
}

}  // namespace
}  // namespace colane::tools

int main(int argc, char** argv) {
  try {
    return colane::tools::dispatch(argc, argv);
  } catch (const colane::error& failure) {
    colane::detail::log(failure.text());
    return failure == colane::errc::invalid_argument ? colane::tools::exit_bad_usage : 1;
  } catch (const std::exception& failure) {
    colane::detail::log(failure.what());
    return 1;
  }
}
