#include <colane/base/error.hpp>
#include <colane/base/log.hpp>
#include <colane/verbs/block_pool.hpp>

#include <sys/mman.h>

namespace colane::verbs {

void block_pool::unmap::operator()(std::byte* memory) const noexcept { ::munmap(memory, size); }

block_pool::block_pool(adapter& device, std::size_t block_size, std::size_t count)
    : device_(device), block_size_(block_size) {
  grow(count);
}

void block_pool::grow(std::size_t count) {
  // Pages of its own, since a forked child may not inherit pinned ones.
  const std::size_t size = count * block_size_;
  void* const pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw detail::os_error("cannot map memory for verbs", errno);
  chunk added{.memory = {static_cast<std::byte*>(pages), unmap{size}}};
  added.registration = device_.register_memory({added.memory.get(), size}, IBV_ACCESS_LOCAL_WRITE);
  for (std::size_t i = 0; i < count; ++i) {
    added.blocks.push_back({added.memory.get() + i * block_size_, added.registration->lkey});
  }
  free_.reserve(count_ + count);
  for (block& each : chunks_.emplace_back(std::move(added)).blocks) free_.push_back(&each);
  count_ += count;
}

bool block_pool::try_to_grow() noexcept {
  if (at_limit_) return false;
  try {
    grow(blocks_per_chunk);
  } catch (const error& failure) {
    at_limit_ = true;
    detail::log(std::string("verbs goes on with the buffers that it has: ") + failure.text());
  }
  return !at_limit_;
}

}  // namespace colane::verbs
