#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace colane::detail {

/// A queue that, unlike `std::deque`, holds no memory until used and allocates nothing once warm.
template <class T>
class fifo {
 public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& front() noexcept { return slots_[first_]; }
  /// Counts from the front.
  T& slot(std::size_t index) noexcept { return slots_[(first_ + index) & (slots_.size() - 1)]; }

  void push(T value) {
    if (size_ == slots_.size()) grow();
    slot(size_++) = std::move(value);
  }

  T pop() noexcept {
    T value = std::move(front());
    first_ = (first_ + 1) & (slots_.size() - 1);
    --size_;
    return value;
  }

 private:
  void grow() {
    std::vector<T> larger(slots_.empty() ? 4 : 2 * slots_.size());
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move(slot(i));
    slots_ = std::move(larger);
    first_ = 0;
  }

  std::vector<T> slots_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace colane::detail
