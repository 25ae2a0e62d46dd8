#include <colane/core/endpoint.hpp>
#include <colane/core/peer.hpp>
#include <colane/core/remote_access.hpp>
#include <colane/core/remote_table.hpp>

namespace colane::core {

remote_table::remote_table(endpoint& home) noexcept : home_(home) {}

remote_table::~remote_table() = default;

// An entry may remove itself when it is told something, hence the copies here and below.
void remote_table::end() noexcept {
  ending_ = true;
  for (remote_access& lane : lanes_) lane.fail_all(detail::cancellation());
  for (const auto& [number, each] : std::map(exposed_)) each->on_end();
}

std::uint64_t remote_table::add(std::shared_ptr<exposed_memory> added) {
  exposed_.emplace(++numbered_, std::move(added));
  return numbered_;
}

exposed_memory* remote_table::find(std::uint64_t number) const noexcept {
  const auto found = exposed_.find(number);
  return found != exposed_.end() ? found->second.get() : nullptr;
}

peer* remote_table::loopback_beside(peer& linked) {
  if (loopback_) return loopback_.get();
  std::unique_ptr<links::link_pair> pair = linked.pair().loopback();
  if (!pair) return nullptr;
  loopback_ = std::make_unique<peer>(home_, home_.rank());
  loopback_->on_joined(std::move(pair));
  loopback_->on_linked();
  return loopback_.get();
}

void remote_table::enrol(remote_access& lane) noexcept { lanes_.push_back(lane); }

void remote_table::on_severed(int world_rank, bool gone) noexcept {
  for (const auto& [number, each] : std::map(exposed_)) each->on_severed(world_rank, gone);
}

}  // namespace colane::core
