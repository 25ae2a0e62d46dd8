#pragma once

#include <colane/base/bytes.hpp>
#include <colane/base/descriptor.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace colane::shm {

using detail::descriptor;

/// An anonymous file of `size` bytes. Its pages do not exist until `back` or a first touch makes them.
descriptor make_file(const char* name, std::size_t size);
/// Makes the pages exist, so that touching them cannot fault. On failure `errno` says why.
bool back(const descriptor& file, std::size_t offset, std::size_t size) noexcept;

struct file_facts {
  std::pair<std::uint64_t, std::uint64_t> identity;
  std::size_t size;
};
file_facts facts_of(const descriptor& file);

/// The start of a file, mapped for reading and writing.
class mapping {
 public:
  mapping(const descriptor& file, std::size_t size);
  /// Zeroed memory for this process alone, which needs no file.
  explicit mapping(std::size_t size);
  mapping(const mapping&) = delete;
  mapping& operator=(const mapping&) = delete;
  ~mapping();

  [[nodiscard]] detail::bytes memory() const noexcept { return memory_; }

 private:
  detail::bytes memory_;
};

/// The process's one `T` for a file, which `make` makes if there is none. Ranks that are threads thus share mappings
/// and descriptors, and a race detector sees each word at one address.
template <class T, class Make>
std::shared_ptr<T> once_per_file(const descriptor& file, Make make) {
  struct table {
    std::mutex mutex;
    std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<T>> entries;
    std::size_t swept_at = 0;
  };
  static table& known = *new table;  // ranks may be running when another thread calls `exit`
  const auto identity = facts_of(file).identity;
  const std::scoped_lock lock(known.mutex);
  if (known.entries.size() > 2 * known.swept_at) {
    std::erase_if(known.entries, [](const auto& entry) { return entry.second.expired(); });
    known.swept_at = known.entries.size();
  }
  std::weak_ptr<T>& entry = known.entries[identity];
  std::shared_ptr<T> found = entry.lock();
  if (!found) entry = found = make();
  return found;
}

/// Maps the whole of a file that must be `size` bytes long, once per process.
std::shared_ptr<mapping> map_whole(const descriptor& file, std::size_t size);

}  // namespace colane::shm
