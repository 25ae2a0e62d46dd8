#include <colane/rma/window_memory.hpp>

#include <map>
#include <mutex>

namespace colane::rma {
namespace {

struct registry {
  std::mutex guard;
  std::map<const std::byte*, std::weak_ptr<window_memory>> by_address;
};

registry& of_this_process() {
  static auto* const instance = new registry;  // a static runtime may outlive any other static
  return *instance;
}

}  // namespace

window_memory::window_memory(std::size_t size) : region_(links::shared_heap::allocate_region(extent(size))) {}

window_memory::~window_memory() {
  {
    const std::scoped_lock lock(of_this_process().guard);
    of_this_process().by_address.erase(region_.memory.data());
  }
  if (!condemned_) links::shared_heap::deallocate_region(region_);
}

std::shared_ptr<window_memory> window_memory::make(std::size_t size) {
  auto made = std::make_shared<window_memory>(size);
  const std::scoped_lock lock(of_this_process().guard);
  of_this_process().by_address[made->region().data()] = made;
  return made;
}

std::shared_ptr<window_memory> window_memory::at(const std::byte* address) {
  const std::scoped_lock lock(of_this_process().guard);
  const auto found = of_this_process().by_address.find(address);
  return found != of_this_process().by_address.end() ? found->second.lock() : nullptr;
}

}  // namespace colane::rma
