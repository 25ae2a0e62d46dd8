#pragma once

#include <colane/base/bytes.hpp>
#include <colane/link/shared_heap.hpp>

#include <atomic>
#include <cstddef>

namespace colane::coll {

/// A flag in the shared heap that tells peers whether they may still touch what a `loan` gave them.
struct alignas(detail::cache_line) permit {
  static void* operator new(std::size_t size) { return links::shared_heap::allocate(size, detail::cache_line); }
  static void operator delete(void* memory, std::size_t size) noexcept {
    links::shared_heap::deallocate(memory, size, detail::cache_line);
  }

  std::atomic<bool> valid = true;
};

}  // namespace colane::coll
