#pragma once

#include <cstddef>

namespace colane::detail {

/// Memory from this thread's pool of coroutine frames, so that a warm rank allocates none.
void* allocate_frame(std::size_t size);
/// `size` is what was asked for.
void free_frame(void* frame, std::size_t size) noexcept;

/// Takes the objects of a derived class from that pool.
struct pooled {
  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* memory, std::size_t size) noexcept { free_frame(memory, size); }
};

}  // namespace colane::detail
