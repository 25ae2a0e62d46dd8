#include <colane/sched/frame_pool.hpp>

#include <array>
#include <new>
#include <utility>

// Defined if the program has AddressSanitizer, even where the library was built without it.
extern "C" [[gnu::weak]] void __asan_init();  // NOLINT(*-identifier-naming)

namespace colane::detail {
namespace {

constexpr std::size_t size_step = 128;
constexpr std::size_t size_classes = 64;
constexpr std::size_t most_kept_bytes = std::size_t{8} << 20;

struct free_block {
  free_block* next;
};

// Spare memory of this thread, not state of any rank. It is plain data, so that reaching it needs no guard.
struct frame_pool {
  std::array<free_block*, size_classes> blocks;
  std::size_t room;
};
constinit thread_local frame_pool pool{};

struct pool_lifetime {
  // Reusing a frame would hide from the sanitizer that its task has ended.
  pool_lifetime() noexcept { pool.room = __asan_init == nullptr ? most_kept_bytes : 0; }
  pool_lifetime(const pool_lifetime&) = delete;
  pool_lifetime& operator=(const pool_lifetime&) = delete;
  ~pool_lifetime() {
    pool.room = 0;
    for (free_block*& list : pool.blocks) {
      while (list != nullptr) ::operator delete(std::exchange(list, list->next));
    }
  }
};

constexpr std::size_t class_of(std::size_t size) { return (size + size_step - 1) / size_step; }

}  // namespace

void* allocate_frame(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class < size_classes && pool.blocks[size_class] != nullptr) [[likely]] {
    pool.room += size_class * size_step;
    return std::exchange(pool.blocks[size_class], pool.blocks[size_class]->next);
  }
  thread_local const pool_lifetime lifetime;
  return ::operator new(size_class * size_step);
}

void free_frame(void* frame, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes || pool.room < size_class * size_step) [[unlikely]] {
    ::operator delete(frame);
    return;
  }
  pool.room -= size_class * size_step;
  pool.blocks[size_class] = new (frame) free_block{pool.blocks[size_class]};
}

}  // namespace colane::detail
