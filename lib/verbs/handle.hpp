#pragma once

#include <colane/verbs/library.hpp>

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <memory>

namespace colane::verbs {

/// The size of all this process's registrations.
inline std::atomic<std::size_t> registered_bytes = 0;

/// Destroys a verbs object, but not in a forked child: there the object is still the parent's.
class release {
 public:
  [[nodiscard]] bool inherited() const noexcept { return ::getpid() != creator_; }

  template <class Object>
  void operator()(Object* object) const noexcept {
    if (!inherited()) destroy(object);
  }

 private:
  static void destroy(ibv_device** list) noexcept { ibv().free_device_list(list); }
  static void destroy(ibv_context* context) noexcept { ibv().close_device(context); }
  static void destroy(ibv_pd* domain) noexcept { ibv().dealloc_pd(domain); }
  static void destroy(ibv_mr* region) noexcept {
    registered_bytes -= region->length;
    ibv().dereg_mr(region);
  }
  static void destroy(ibv_comp_channel* channel) noexcept { ibv().destroy_comp_channel(channel); }
  static void destroy(ibv_cq* queue) noexcept { ibv().destroy_cq(queue); }
  static void destroy(ibv_srq* queue) noexcept { ibv().destroy_srq(queue); }
  static void destroy(ibv_qp* pair) noexcept { ibv().destroy_qp(pair); }

  pid_t creator_ = ::getpid();
};

template <class Object>
using handle = std::unique_ptr<Object, release>;

}  // namespace colane::verbs
