// The program that the tests of processes and hosts launch. Its first argument names what the ranks do.
#include <colane/colane.hpp>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using colane::task;
using colane::team;

std::vector<std::string> arguments;

bool has(const std::string& word) { return std::ranges::find(arguments, word) != arguments.end(); }

void say(const team& world, const std::string& text) {
  fmt::print("rank {}{}\n", world.rank(), text);
  (void)std::fflush(stdout);
}

task<> swap_with_all(team world) {
  for (int step = 1; step < world.size(); ++step) {
    const int to = (world.rank() + step) % world.size();
    const int from = (world.rank() + world.size() - step) % world.size();
    for (const colane::priority lane : colane::lanes) {
      const std::vector<int> out(lane == colane::priority::high ? 1 : 50'000, world.rank());
      std::vector<int> in(out.size(), -1);
      co_await world.sendrecv(to, out, from, in, {.tag = out.size(), .priority = lane});
      if (std::ranges::count(in, from) != std::ssize(in)) throw std::runtime_error("wrong data");
    }
  }
}

task<> wait_for_file(std::string path) {
  while (!std::filesystem::exists(path)) co_await colane::sleep_for(5ms);
}

/// links [why]: every rank talks to every other, and says over what.
task<> links(team world) {
  co_await swap_with_all(world);
  std::string text = fmt::format(" of {}:", world.size());
  for (int peer = 0; peer < world.size(); ++peer) {
    const colane::link_info info = world.link_info(peer);
    text += " " + info.transport + (has("why") ? " (" + info.why + ")" : "");
  }
  say(world, text);
}

/// hold FILE: like links, but only once the file exists.
task<> hold(team world) {
  say(world, " is ready");
  co_await wait_for_file(arguments.at(1));
  co_await links(world);
}

/// lose RANK [linked] [throws|leaves|forks] [without=RANK]...: the others wait for a message that RANK never sends.
task<> lose(team world) {
  const int victim = std::stoi(arguments.at(1));
  if (has("linked")) co_await swap_with_all(world);
  if (has(fmt::format("without={}", world.rank()))) co_return;
  if (world.rank() == victim && has("forks") && ::fork() == 0) {
    ::sleep(30);
    ::_exit(0);
  }
  say(world, " is ready");
  if (world.rank() == victim) {
    if (has("throws")) throw std::runtime_error("out of cheese");
    if (!has("leaves")) co_await colane::sleep_for(60s);
    co_return;
  }
  int word = 0;
  const auto received = co_await colane::as_result(world.recv(victim, word));
  if (received.has_value()) throw std::runtime_error("a message came from nowhere");
  say(world, fmt::format(" got {} from {}: {}", received.error().code().message(), received.error().peer(),
                         received.error().text()));
  if (has("rethrow")) throw colane::error(received.error());
}

/// chain: each rank waits for the one before it to finish, so that the liveness tree loses its root again and again.
task<> chain(team world) {
  int word = 0;
  for (int earlier = 0; earlier < world.rank(); ++earlier) {
    const auto received = co_await colane::as_result(world.recv(earlier, word));
    if (received.error() != colane::errc::peer_closed) throw colane::error(received.error());
  }
}

/// idle: says what share of a core the process takes while it waits for a second.
task<> idle(team world) {
  co_await swap_with_all(world);
  co_await colane::sleep_for(100ms);
  const std::clock_t before = std::clock();
  int word = 0;
  co_await colane::as_result(colane::with_timeout(world.recv((world.rank() + 1) % world.size(), word), 1s));
  const double share = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  say(world, share < 0.01 ? " is under 1%" : fmt::format(" took {:.1f}%", 100 * share));
  co_await swap_with_all(world);
}

/// crowd: every rank links with every other at once. It takes its team by reference, as a program may.
task<> crowd(const team& world) {
  std::vector<task<colane::status>> exchanges;
  std::vector<int> words(world.size(), -1);
  for (int peer = 0; peer < world.size(); ++peer) exchanges.push_back(world.sendrecv(peer, world.rank(), words[peer]));
  co_await colane::when_all(exchanges);
  for (int peer = 0; peer < world.size(); ++peer) {
    if (words[peer] != peer) throw std::runtime_error("wrong data");
  }
}

/// steps LIBMPI STEP...: each step is `run`, or MPI's `init` or `finalize`.
int take_steps() {
  void* const mpi = ::dlopen(arguments.at(1).c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (mpi == nullptr) {
    fmt::print(stderr, "{}\n", ::dlerror());
    return 2;
  }
  const auto init = reinterpret_cast<int (*)(int*, char***)>(::dlsym(mpi, "MPI_Init"));
  const auto finalize = reinterpret_cast<int (*)()>(::dlsym(mpi, "MPI_Finalize"));
  int status = 0;
  for (auto step = arguments.begin() + 2; status == 0 && step != arguments.end(); ++step) {
    if (*step == "init") status = init(nullptr, nullptr);
    if (*step == "run") status = colane::run(links);
    if (*step == "finalize") status = finalize();
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  arguments.assign(argv + 1, argv + argc);
  for (int again = has("thrice") ? 2 : 0; again > 0; --again) {
    if (const int status = colane::run(links)) return status;
    if (has("late")) ::sleep(1);
  }
  if (has("steps")) return take_steps();
  if (has("links")) return colane::run(links);
  if (has("crowd")) return colane::run(crowd);
  if (has("hold")) return colane::run(hold);
  if (has("lose")) return colane::run(lose);
  if (has("chain")) return colane::run(chain);
  return has("idle") ? colane::run(idle) : 2;
}
