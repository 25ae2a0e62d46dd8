#include <colane/base/fork_guard.hpp>

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace colane::detail::fork_guard {
namespace {

struct registry {
  // Never destroyed, since other threads may still run while the program exits.
  static registry& get() {
    static registry& only = *new registry;
    return only;
  }

  registry() {
    ::pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().enter_child(); });
  }

  void enter_child() noexcept {
    for (const int socket : sockets) ::close(socket);
    sockets.clear();
    ++generation;
    mutex.unlock();
  }

  std::mutex mutex;
  std::set<int> sockets;
  int generation = 0;
};

}  // namespace

void add(int socket) {
  const std::scoped_lock lock(registry::get().mutex);
  registry::get().sockets.insert(socket);
}

void remove(int socket) noexcept {
  const std::scoped_lock lock(registry::get().mutex);
  registry::get().sockets.erase(socket);
}

int generation() { return registry::get().generation; }

}  // namespace colane::detail::fork_guard
