#include <colane/coll/loan.hpp>
#include <colane/core/endpoint.hpp>
#include <colane/core/peer.hpp>

#include <chrono>
#include <memory>
#include <tuple>

namespace colane::coll {
namespace {

constexpr std::chrono::microseconds recall_interval(50);

core::peer* peer_of(const core::group& team, int member) { return team.home().find_peer(team.world_rank(member)); }

links::link* link_to(execution& run, int member) {
  const core::peer* const known = peer_of(run.team(), member);
  return known != nullptr ? known->mapping_link(run.level) : nullptr;
}

}  // namespace

loan::loan(execution& run, std::uint32_t& count) : transfer(run, count), lender_(run) {
  std::unique_ptr<permit>& shared = run.team().loan_permit();
  if (!shared) shared = std::make_unique<permit>();
  permit_ = shared.get();
}

loan* loan::begin(execution& run, std::size_t stage_size) {
  const auto all_can_map = [&](const_bytes memory) {
    for (int member = 0; member < run.size(); ++member) {
      if (member == run.rank()) continue;
      links::link* const link = link_to(run, member);
      if (link == nullptr || (!memory.empty() && !link->expose(memory))) return false;
    }
    return true;
  };
  // So little is quicker copied twice than taken back line by line from the one peer that has written it.
  const bool little = run.size() == 2 && run.in().size() <= std::size_t{48} << 10;
  const bool lends_data = !little && all_can_map(run.in()) && all_can_map(run.out());
  if (!lends_data && !all_can_map({})) return nullptr;
  loan& begun = run.begin_loan();
  if (!lends_data) begun.stage_ = run.team().job()->stages.take(stage_size);
  if (lends_data || (begun.stage_ != nullptr && all_can_map(begun.staging()))) return &begun;
  run.end_loan();
  return nullptr;
}

loan_terms loan::terms_for(int peer) const {
  links::link& link = *link_to(lender_, peer);
  const links::remote_key shown = link.expose(std::as_bytes(std::span(permit_, 1))).value();
  if (stage_ == nullptr) {
    return {link.expose(lender_.in()).value(), link.expose(lender_.out()).value(), shown, lending::data};
  }
  const links::remote_key staged = link.expose(staging()).value();
  return {staged, staged, shown, lending::stage};
}

void loan::repaid() noexcept {
  if (stage_ != nullptr) std::exchange(stage_, nullptr)->taken = false;
  end(detail::urgency::normal);
}

void loan::recall() noexcept {
  permit_->valid.store(false);
  // Nothing tells when a stalled borrower will look at it for the last time, so this cache line is never freed.
  if (lender_.team().loan_permit().get() == permit_) std::ignore = lender_.team().loan_permit().release();
  expired();
}

void loan::expired() noexcept {
  for (; members_seen_ < team().size(); ++members_seen_) {
    const core::peer* const known = peer_of(team(), members_seen_);
    if (known != nullptr && known->is_mapping()) return sched->timers().add(*this, sched->now() + recall_interval);
  }
  repaid();
}

borrowed::borrowed(execution& run, int peer, const loan_terms& terms) noexcept : link_(link_to(run, peer)) {
  const std::byte* const shown = link_ != nullptr ? link_->map(terms.permit, sizeof(permit)) : nullptr;
  maps_ = shown != nullptr ? 1 : 0;
  permitted_ = shown != nullptr && reinterpret_cast<const permit*>(shown)->valid.load();
}

borrowed::borrowed(execution& run, int peer, const loan_terms& terms, links::remote_key data, extent piece) noexcept
    : borrowed(run, peer, terms) {
  if (permitted_) data_ = link_->map(data.advanced(piece.offset), piece.size);
  maps_ += data_ != nullptr ? 1 : 0;
}

bool borrowed::give_back() noexcept {
  bool still_lent = maps_ > 0;
  for (; maps_ > 0; --maps_) still_lent &= link_->unmap();
  return still_lent;
}

borrowed::~borrowed() { std::ignore = give_back(); }

bool borrowed::write(execution& run, int peer, const loan_terms& terms, links::remote_key target, const_bytes source,
                     std::size_t total) noexcept {
  // Each write ends with an `unmap`, so the next needs the permit anew.
  for (std::size_t done = 0; done < source.size();) {
    const borrowed access(run, peer, terms);
    if (!access.permitted_) return false;
    const std::size_t written = access.link_->write(target.advanced(done), source.subspan(done), total).size;
    if (written == 0) return false;
    done += written;
  }
  return true;
}

}  // namespace colane::coll
