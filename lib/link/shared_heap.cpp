#include <colane/base/error.hpp>
#include <colane/link/shared_heap.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <memory_resource>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace colane::links::shared_heap {
namespace {

using detail::const_bytes;

constexpr std::size_t largest_pooled = 4096;

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t machine_memory() {
  struct sysinfo machine{};
  ::sysinfo(&machine);
  return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

/// Hands out regions of the file. Offsets are used again, so the file, which peers map whole, stays near its peak use.
class region_file final : public std::pmr::memory_resource {
 public:
  region_file()
      : file_(detail::descriptor::checked(::memfd_create("colane-heap", MFD_CLOEXEC), "making shared memory")) {}

  [[nodiscard]] detail::descriptor share() const { return file_.duplicate(); }

  region add(std::size_t wanted) {
    if (wanted > machine_memory()) {
      throw error(errc::limit_exceeded,
                  fmt::format("a buffer of {} bytes is larger than this machine's memory", wanted));
    }
    const std::size_t size = detail::round_up(std::max<std::size_t>(wanted, 1), page_size());
    const std::uint64_t offset = take_range(size);
    void* const memory = back(offset, size) ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                                                     file_.get(), static_cast<off_t>(offset))
                                            : MAP_FAILED;
    if (memory == MAP_FAILED) {
      const int cause = errno;
      release_range(offset, size);
      throw detail::os_error(fmt::format("allocating a buffer of {} bytes", wanted), cause);
    }
    const region added{{static_cast<std::byte*>(memory), size}, offset};
    const std::scoped_lock lock(mutex_);
    regions_[added.memory.data()].place = added;
    return added;
  }

  region add_followed(std::size_t wanted) {
    const region added = add(wanted);
    const std::shared_lock following(follow_mutex_);
    std::unique_lock lock(mutex_);
    holder_of(added.memory)->maker = std::this_thread::get_id();
    lock.unlock();
    for (const follower& each : followers_) {
      if (each.thread == std::this_thread::get_id()) each.visit(added);
    }
    return added;
  }

  void follow(const void* owner, std::function<void(const region&)> visit) {
    const std::scoped_lock following(follow_mutex_);
    const follower& added = followers_.emplace_back(follower{owner, std::this_thread::get_id(), std::move(visit)});
    std::vector<region> existing;
    std::shared_lock lock(mutex_);
    for (const auto& [address, kept] : regions_) {
      if (kept.maker == added.thread) existing.push_back(kept.place);
    }
    lock.unlock();
    for (const region& each : existing) added.visit(each);
  }

  void remove(void* memory) noexcept {
    const std::shared_lock following(follow_mutex_);
    std::unique_lock lock(mutex_);
    const auto found = regions_.find(static_cast<std::byte*>(memory));
    const region removed = found->second.place;
    regions_.erase(found);
    lock.unlock();
    ::munmap(memory, removed.memory.size());
    release_range(removed.file_offset, removed.memory.size());
  }

  std::optional<region> find(const_bytes memory) noexcept {
    const std::shared_lock lock(mutex_);
    const entry* const found = holder_of(memory);
    return found != nullptr ? std::optional(found->place) : std::nullopt;
  }

  void* attachment(const_bytes memory, const void* owner,
                   const std::function<std::shared_ptr<void>(const region&)>& make) {
    std::shared_lock reading(mutex_);
    entry* const found = holder_of(memory);
    if (found == nullptr) return nullptr;
    if (const auto kept = found->attachments.find(owner); kept != found->attachments.end()) return kept->second.get();
    reading.unlock();
    std::shared_ptr<void> made = make(found->place);
    if (!made) return nullptr;
    const std::scoped_lock writing(mutex_);
    return found->attachments.try_emplace(owner, std::move(made)).first->second.get();
  }

  void detach(const void* owner) noexcept {
    const std::scoped_lock following(follow_mutex_);
    std::erase_if(followers_, [owner](const follower& each) { return each.owner == owner; });
    const std::scoped_lock lock(mutex_);
    for (auto& [address, kept] : regions_) kept.attachments.erase(owner);
  }

 private:
  struct entry {
    region place;
    std::map<const void*, std::shared_ptr<void>> attachments;
    std::thread::id maker;  // none unless it is to be followed
  };

  struct follower {
    const void* owner;
    std::thread::id thread;
    std::function<void(const region&)> visit;
  };

  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override { return add(size).memory.data(); }
  void do_deallocate(void* memory, std::size_t /*size*/, std::size_t /*alignment*/) override { remove(memory); }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  entry* holder_of(const_bytes memory) noexcept {
    const auto after = regions_.upper_bound(memory.data());
    if (after == regions_.begin()) return nullptr;
    entry& candidate = std::prev(after)->second;
    const bool holds =
        std::less_equal<>()(std::to_address(memory.end()), std::to_address(candidate.place.memory.end()));
    return holds ? &candidate : nullptr;
  }

  // Backing the pages now turns a lack of memory into an error rather than SIGBUS. It goes in steps, because a signal
  // undoes a whole call.
  [[nodiscard]] bool back(std::uint64_t offset, std::size_t size) const noexcept {
    constexpr std::size_t step = std::size_t{1} << 20;
    for (std::size_t done = 0; done < size;) {
      const std::size_t length = std::min(step, size - done);
      if (::fallocate(file_.get(), 0, static_cast<off_t>(offset + done), static_cast<off_t>(length)) == 0) {
        done += length;
      } else if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

  std::uint64_t take_range(std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto [gap_size, offset] = *gaps_by_size_.lower_bound({size, 0});
    remove_gap(offset, gap_size);
    if (gap_size > size) add_gap(offset + size, gap_size - size);
    return offset;
  }

  void release_range(std::uint64_t offset, std::uint64_t size) noexcept {
    ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                static_cast<off_t>(size));
    const std::scoped_lock lock(mutex_);
    if (const auto next = gaps_.find(offset + size); next != gaps_.end()) {
      size += next->second;
      remove_gap(next->first, next->second);
    }
    if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
      if (const auto [start, length] = *std::prev(after); start + length == offset) {
        remove_gap(start, length);
        offset = start;
        size += length;
      }
    }
    add_gap(offset, size);
  }

  void add_gap(std::uint64_t offset, std::uint64_t size) {
    gaps_.emplace(offset, size);
    gaps_by_size_.emplace(size, offset);
  }

  void remove_gap(std::uint64_t offset, std::uint64_t size) noexcept {
    gaps_.erase(offset);
    gaps_by_size_.erase({size, offset});
  }

  static constexpr std::uint64_t whole_file = std::uint64_t{1} << 62;

  detail::descriptor file_;
  // Taken before `mutex_`. It keeps the regions that are being visited alive, without holding up look-ups.
  std::shared_mutex follow_mutex_;
  std::vector<follower> followers_;
  std::shared_mutex mutex_;
  std::map<const std::byte*, entry> regions_;
  std::map<std::uint64_t, std::uint64_t> gaps_{{0, whole_file}};
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_{{whole_file, 0}};
};

struct heap {
  region_file file;
  std::mutex pool_mutex;
  std::pmr::unsynchronized_pool_resource pool{{.largest_required_pool_block = largest_pooled}, &file};
  heap* parents = nullptr;  // keeps what a fork left behind reachable
};

// Never destroyed, since a static buffer may outlive any other static.
std::atomic<heap*> present = nullptr;
heap* inherited = nullptr;

// The file's pages are shared with the parent, so a forked child frees none of them, and starts a heap of its own.
void leave_to_parent() {
  if (heap* const old = present.exchange(nullptr)) old->parents = std::exchange(inherited, old);
}

heap& own_heap() {
  heap* known = present.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  [[maybe_unused]] static const int watching_forks = ::pthread_atfork(nullptr, nullptr, leave_to_parent);
  auto made = std::make_unique<heap>();
  return present.compare_exchange_strong(known, made.get(), std::memory_order_acq_rel) ? *made.release() : *known;
}

}  // namespace

void* allocate(std::size_t size, std::size_t alignment) {
  if (alignment > page_size())
    throw error(errc::invalid_argument, "a buffer's elements cannot be aligned beyond a page");
  heap& own = own_heap();
  if (size > largest_pooled) return own.file.add_followed(size).memory.data();
  const std::scoped_lock lock(own.pool_mutex);
  return std::memset(own.pool.allocate(size, alignment), 0, size);
}

void deallocate(void* memory, std::size_t size, std::size_t alignment) noexcept {
  if (!find({static_cast<std::byte*>(memory), size})) return;
  heap& own = *present.load(std::memory_order_acquire);
  if (size > largest_pooled) {
    own.file.remove(memory);
  } else {
    const std::scoped_lock lock(own.pool_mutex);
    own.pool.deallocate(memory, size, alignment);
  }
}

region allocate_region(std::size_t size) { return own_heap().file.add(size); }

void deallocate_region(const region& allocated) noexcept {
  if (find(allocated.memory)) present.load(std::memory_order_acquire)->file.remove(allocated.memory.data());
}

std::optional<region> find(const_bytes memory) noexcept {
  heap* const own = present.load(std::memory_order_acquire);
  return own != nullptr ? own->file.find(memory) : std::nullopt;
}

detail::descriptor share() { return own_heap().file.share(); }

void* attachment(const_bytes memory, const void* owner,
                 const std::function<std::shared_ptr<void>(const region&)>& make) {
  heap* const own = present.load(std::memory_order_acquire);
  return own != nullptr ? own->file.attachment(memory, owner, make) : nullptr;
}

void follow(const void* owner, std::function<void(const region&)> visit) {
  own_heap().file.follow(owner, std::move(visit));
}

void detach(const void* owner) noexcept {
  if (heap* const own = present.load(std::memory_order_acquire)) own->file.detach(owner);
}

}  // namespace colane::links::shared_heap
