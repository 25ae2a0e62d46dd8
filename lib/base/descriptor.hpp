#pragma once

#include <utility>

namespace colane::detail {

/// Owns a file descriptor.
class descriptor {
 public:
  descriptor() = default;
  explicit descriptor(int number) noexcept : number_(number) {}
  descriptor(descriptor&& other) noexcept : number_(other.release()) {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor();

  /// Takes what a system call returned, and throws `os_error(action, errno)` if it failed.
  static descriptor checked(int number, const char* action);

  [[nodiscard]] int get() const noexcept { return number_; }
  [[nodiscard]] descriptor duplicate() const;
  int release() noexcept { return std::exchange(number_, -1); }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_ = -1;
};

}  // namespace colane::detail
