#include <colane/base/error.hpp>
#include <colane/verbs/transport.hpp>

namespace colane::verbs {

std::unique_ptr<links::transport> make_transport(detail::scheduler& /*sched*/, const options& settings) {
  throw error(errc::refused, describe_devices(settings));
}

std::string describe_devices(const options& /*settings*/) { return "verbs is not implemented yet"; }

}  // namespace colane::verbs
