#include "bench/common/placement.hpp"

#include "bench/common/timing.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <system_error>

namespace bench {

void pin_to_nth_core(int nth) {
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) <= nth) return;
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed) || nth-- > 0) ++cpu;
  cpu_set_t one{};
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
}

crossing_probe crossing_probe::through_file(const std::string& path, int rank, int ranks) {
  if (path.empty() || ranks != 2) return {};
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0 || posix_fallocate(file, 0, sizeof(counter)) != 0) {
    throw std::system_error(errno, std::system_category(), path);
  }
  void* shared = mmap(nullptr, sizeof(counter), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::system_category(), path);
  return {{static_cast<counter*>(shared), [](counter* turn) { munmap(turn, sizeof(counter)); }}, rank};
}

double crossing_probe::measure() {
  static constexpr int batch_count = 5;
  static constexpr int turns_per_batch = 100;
  static constexpr int patience = 1 << 16;
  if (!turn_) return 0;
  counter& turn = *turn_;
  double best = std::numeric_limits<double>::max();
  for (int batch = 0; batch < batch_count; ++batch) {
    const clock::time_point start = clock::now();
    for (int each = 0; each < turns_per_batch; ++each, mine_ += 2) {
      for (unsigned spins = 1; turn.load(std::memory_order_acquire) != mine_; ++spins) {
        if (spins % patience == 0) sched_yield();
      }
      turn.store(mine_ + 1, std::memory_order_release);
    }
    best = std::min(best, seconds_since(start));
  }
  return best / (2 * turns_per_batch) * 1e9;
}

}  // namespace bench
