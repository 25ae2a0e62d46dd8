// Runs scenarios as the ranks of one job, however that was launched.
//
//   conformance [--largest=BYTES] [--patience=SECONDS] [NAME...]
//   conformance --list
//
// Without names it runs all that leave the job intact. Any other scenario must be named alone. Rank 0 prints "ok NAME"
// for each that passes. run_all.sh runs the whole suite.
#include <colane/colane.hpp>

#include "tests/conformance/scenario.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

namespace colane::conformance {
namespace {

struct request {
  std::vector<scenario> scenarios;
  unsigned patience = 120;  // for each scenario, until SIGALRM ends the process
};

scenario find_scenario(std::string_view name) {
  for (const scenario& each : all_scenarios()) {
    if (each.name == name) return each;
  }
  throw std::invalid_argument("there is no scenario " + std::string(name) + "; see --list");
}

bool needs_own_job(const scenario& each) { return each.leaves != aftermath::intact; }

request parse(std::span<char*> arguments) {
  request asked;
  for (const std::string argument : arguments) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--largest=")) {
      here.largest = std::stoull(value);
    } else if (argument.starts_with("--patience=")) {
      asked.patience = static_cast<unsigned>(std::stoul(value));
    } else {
      asked.scenarios.push_back(find_scenario(argument));
    }
  }
  if (here.largest < least_large_size) throw std::invalid_argument("--largest is below 262144");
  if (asked.scenarios.size() > 1 && std::ranges::any_of(asked.scenarios, needs_own_job)) {
    throw std::invalid_argument("one of these scenarios needs a job of its own");
  }
  if (asked.scenarios.empty()) {
    asked.scenarios = all_scenarios();
    std::erase_if(asked.scenarios, needs_own_job);
  }
  return asked;
}

task<> run_in_turn(team world, const request& asked) {
  if (world.size() < 2) throw std::invalid_argument("the scenarios need two ranks or more");
  for (const scenario& each : asked.scenarios) {
    ::alarm(asked.patience);
    co_await each.run(world);
    if (!needs_own_job(each)) co_await world.barrier();
    if (world.rank() != 0) continue;
    std::printf("ok %s\n", std::string(each.name).c_str());
    std::fflush(stdout);
  }
}

void list() {
  constexpr std::array words{"intact", "spent", "uncaught", "sigkilled"};
  for (const scenario& each : all_scenarios()) {
    std::printf("%s %s\n", std::string(each.name).c_str(), words.at(static_cast<std::size_t>(each.leaves)));
  }
}

}  // namespace
}  // namespace colane::conformance

int main(int argc, char** argv) try {
  using namespace colane::conformance;
  if (argc == 2 && std::string_view(argv[1]) == "--list") {
    list();
    return 0;
  }
  here.block = [](std::chrono::milliseconds pause) { std::this_thread::sleep_for(pause); };
  here.die = [](int /*rank*/) { std::raise(SIGKILL); };
  const request asked = parse({argv + 1, argv + argc});
  return colane::run([&asked](colane::team world) { return run_in_turn(world, asked); });
} catch (const std::exception& failure) {
  std::fprintf(stderr, "conformance: %s\n", failure.what());
  return 2;
}
