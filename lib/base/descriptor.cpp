#include <colane/base/descriptor.hpp>
#include <colane/base/error.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace colane::detail {

descriptor::~descriptor() {
  if (number_ >= 0) ::close(number_);
}

descriptor descriptor::checked(int number, const char* action) {
  if (number >= 0) return descriptor(number);
  const int cause = errno;
  throw os_error(action, cause);
}

descriptor descriptor::duplicate() const {
  return checked(::fcntl(number_, F_DUPFD_CLOEXEC, 0), "duplicating a file descriptor");
}

}  // namespace colane::detail
