#pragma once

#include <string>

namespace colane::detail {

/// A library that is loaded at run time, so that a program starts on a host without it. It is never unloaded.
class shared_library {
 public:
  /// If the program has its own copy of `file`, this finds that one. Throws `refused`, with `title`, the loader's
  /// reason and `cure`.
  shared_library(const char* file, std::string title, std::string cure);

  /// The function `name`, in the given symbol version or else the library's default one. Throws like the constructor.
  template <class Function>
  [[nodiscard]] Function* find(const char* name, const char* version = nullptr) const {
    return reinterpret_cast<Function*>(address_of(name, version));
  }

 private:
  [[nodiscard]] void* address_of(const char* name, const char* version) const;
  void* checked(void* found) const;

  std::string title_;
  std::string cure_;
  void* handle_;
};

}  // namespace colane::detail
