#include <colane/base/log.hpp>
#include <colane/colane.hpp>

#include "tools/command.hpp"

#include <CLI/CLI.hpp>

namespace colane::tools {
namespace {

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

void describe(CLI::App& parser, const command& given) {  // NOLINT(*-no-recursion)
  parser.set_version_flag("--version", "colane " + std::string(version), "Print the version and exit");
  parser.footer("Examples:\n" + given.examples);
  parser.require_subcommand(0, 1);
  parser.prefix_command(given.takes_a_program);
  for (const parameter& each : given.parameters) add(parser, each);
  for (const command& each : given.subcommands) describe(*parser.add_subcommand(each.name, each.summary), each);
}

int dispatch(int argc, char** argv) {
  const command tool{
      .name = "colane",
      .summary = "Starts and inspects programs that use colane.",
      .examples = "  colane run -n 4 ./train\n  colane info\n  colane bench lanes\n  colane run --help",
      .subcommands = {run_command(), info_command(), explain_command(), tune_command(), bench_command()}};
  CLI::App parser(tool.summary, tool.name);
  describe(parser, tool);

  // The parser would take "--" for the end of the subcommand.
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  try {
    parser.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& problem) {
    return parser.exit(problem) == 0 ? 0 : exit_bad_usage;
  }
  const command* chosen = &tool;
  const CLI::App* parsed = &parser;
  while (!parsed->get_subcommands().empty()) {
    parsed = parsed->get_subcommands().front();
    chosen = &*std::ranges::find(chosen->subcommands, parsed->get_name(), &command::name);
  }
  if (!chosen->action) {
    std::cerr << parser.help();
    return exit_bad_usage;
  }
  std::vector<std::string> program = parsed->remaining();
  if (dashes != argv + argc) program.insert(program.end(), dashes + (program.empty() ? 1 : 0), argv + argc);
  return chosen->action(program);
}

}  // namespace

int within(std::string_view option, int value, int least, int most) {
  if (value >= least && value <= most) return value;
  throw error(errc::invalid_argument, std::string(option) + " is " + std::to_string(value) + ", but must be " +
                                          std::to_string(least) + " to " + std::to_string(most));
}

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
