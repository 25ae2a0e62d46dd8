#include <colane/base/error.hpp>
#include <colane/base/shared_library.hpp>

#include <dlfcn.h>

#include <utility>

namespace colane::detail {

// Global, as if the program had linked it, because its plug-ins may count on that.
shared_library::shared_library(const char* file, std::string title, std::string cure)
    : title_(std::move(title)), cure_(std::move(cure)), handle_(checked(::dlopen(file, RTLD_NOW | RTLD_GLOBAL))) {}

void* shared_library::address_of(const char* name, const char* version) const {
  return checked(version != nullptr ? ::dlvsym(handle_, name, version) : ::dlsym(handle_, name));
}

void* shared_library::checked(void* found) const {
  if (found != nullptr) return found;
  throw error(errc::refused, "cannot load " + title_ + " (" + ::dlerror() + "): " + cure_);
}

}  // namespace colane::detail
