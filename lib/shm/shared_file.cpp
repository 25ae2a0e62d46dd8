#include <colane/base/error.hpp>
#include <colane/shm/shared_file.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace colane::shm {

descriptor make_file(const char* name, std::size_t size) {
  descriptor file = descriptor::checked(::memfd_create(name, MFD_CLOEXEC), "making shared memory");
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) throw detail::os_error("sizing shared memory", errno);
  return file;
}

bool back(const descriptor& file, std::size_t offset, std::size_t size) noexcept {
  return TEMP_FAILURE_RETRY(::fallocate(file.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(size))) == 0;
}

file_facts facts_of(const descriptor& file) {
  struct stat facts{};
  if (::fstat(file.get(), &facts) != 0) throw detail::os_error("examining shared memory", errno);
  return {{facts.st_dev, facts.st_ino}, static_cast<std::size_t>(facts.st_size)};
}

namespace {

detail::bytes map_memory(std::size_t size, int flags, int file) {
  void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0);
  if (start == MAP_FAILED) throw detail::os_error("mapping shared memory", errno);
  return {static_cast<std::byte*>(start), size};
}

}  // namespace

mapping::mapping(const descriptor& file, std::size_t size) : memory_(map_memory(size, MAP_SHARED, file.get())) {}

mapping::mapping(std::size_t size) : memory_(map_memory(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1)) {}

mapping::~mapping() { ::munmap(memory_.data(), memory_.size()); }

std::shared_ptr<mapping> map_whole(const descriptor& file, std::size_t size) {
  if (facts_of(file).size != size) throw error(errc::refused, "the peer's shared memory has another layout");
  return once_per_file<mapping>(file, [&] { return std::make_shared<mapping>(file, size); });
}

}  // namespace colane::shm
