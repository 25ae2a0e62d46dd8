// Two rounds: the first says who is where, which decides how widely to listen; the second says where that is.
#include <colane/base/settings.hpp>
#include <colane/job/files.hpp>
#include <colane/job/meeting_point.hpp>
#include <colane/job/roster.hpp>
#include <colane/job/shared_tuning.hpp>
#include <colane/sched/topology.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace colane::job {
namespace {

struct card {
  token host{};
  token cpu_set{};  ///< Equal for processes that compete for the same cores.
  token job{};      ///< Random; process 0's counts.
  token key{};      ///< Likewise, and blank unless the bootstrap is private.
  std::int32_t ranks = 0;
};

token cpu_set_identity() {
  std::string text = read_file("/proc/sys/kernel/random/boot_id");
  for (const detail::cpu_place& core : detail::topology::get().cores()) text += fmt::format(" {}", core.core);
  return digest(text);
}

/// The settings on which ranks would wait for each other for ever if they disagreed.
std::string shared_settings(const options& settings) {
  return fmt::format("COLANE_HOST_RADIX={} COLANE_SOCKET_LEADERS_FROM={}", *settings.host_radix,
                     *settings.socket_leaders_from);
}

std::vector<card> swap_cards(bootstrap& way_in, int ranks, const options& settings) {
  const card mine{host_identity(), cpu_set_identity(), random_token(), way_in.is_private() ? random_token() : token{},
                  ranks};
  const std::string ours = shared_settings(settings);
  std::vector<card> cards;
  for (const blob& part : way_in.allgather(encode(protocol_version, mine, ours))) {
    const auto differs = [&](const auto& theirs, const auto& own) {
      return error(errc::mismatch,
                   fmt::format("process {} has {}, but process {} has {}", cards.size(), theirs, way_in.rank(), own));
    };
    reader from(part);
    if (const auto version = from.next<std::uint32_t>(); version != protocol_version) {
      throw differs(fmt::format("protocol version {}", version), protocol_version);
    }
    const auto theirs = from.next<card>();
    if (const auto shared = from.next<std::string>(); shared != ours) throw differs(shared, ours);
    cards.push_back(theirs);
  }
  return cards;
}

void enrol(roster& who, const std::vector<card>& cards) {
  std::map<token, int> hosts;
  int next_rank = 0;
  for (const card& each : cards) {
    const int host = hosts.emplace(each.host, hosts.size()).first->second;
    who.members.push_back({.first_rank = next_rank, .ranks = each.ranks, .host = host});
    next_rank += each.ranks;
    if (next_rank <= detail::max_ranks) continue;
    throw error(errc::limit_exceeded, fmt::format("the job's processes have over {} ranks in all", detail::max_ranks));
  }
}

/// Shares out our CPU set among the processes that were given the same one.
std::vector<detail::cpu_place> seat(roster& who, const std::vector<card>& cards, bool pin) {
  const card& ours = cards[static_cast<std::size_t>(who.self)];
  int before_us = 0;
  int rivals = 0;
  for (const card& each : cards) {
    if (&each == &ours) before_us = rivals;
    if (each.cpu_set == ours.cpu_set) rivals += each.ranks;
  }
  const auto& cores = detail::topology::get().cores();
  who.shares_cores = rivals > std::ssize(cores);
  if (!pin || who.shares_cores) {
    detail::cpu_place common = detail::topology::get().current_place();
    if (who.shares_cores) common.core = coll::place::shared_core;
    return std::vector(static_cast<std::size_t>(ours.ranks), common);
  }
  who.first_core = before_us;
  return {cores.begin() + before_us, cores.begin() + before_us + ours.ranks};
}

/// Opens the listeners, and fills in where they are.
void listen(assembly& met, const bootstrap& way_in, const options& settings) {
  member& us = met.who.members[static_cast<std::size_t>(met.who.self)];
  met.listeners.push_back(met.who.unix_address_of(met.who.self).listen());
  if (std::ranges::any_of(met.who.members, &member::host)) {
    met.listeners.push_back(listen_everywhere(0));
    us.hosts = own_hosts(detail::split_list(*settings.interfaces));
    if (settings.interfaces->empty()) prefer(us.hosts, way_in.proven_host());
  } else {
    try {
      met.listeners.push_back(address::resolve(loopback, 0).front().listen());
    } catch (const error& why) {
      if (why != errc::refused) throw;
      return;  // a sandbox without loopback still has shared memory
    }
  }
  us.port = address::of(met.listeners.back().get()).port();
}

}  // namespace

int roster::member_of(int rank) const noexcept {
  return static_cast<int>(std::ranges::upper_bound(members, rank, {}, &member::first_rank) - members.begin()) - 1;
}

address roster::unix_address_of(int index) const {
  return address::on_this_host(fmt::format("colane-{}-{}", to_hex(job).substr(0, 24), index));
}

assembly assemble(bootstrap& way_in, int ranks, bool pin, const options& settings) {
  assembly met;
  roster& who = met.who;
  const shared_tuning rules(settings);
  const std::vector<card> cards = swap_cards(way_in, ranks, settings);
  who.self = way_in.rank();
  who.job = cards.front().job;
  who.key = way_in.is_private() ? cards.front().key : configured_key(settings);
  enrol(who, cards);
  const std::vector<detail::cpu_place> seats = seat(who, cards, pin);
  if (way_in.size() > 1) listen(met, way_in, settings);

  std::vector<coll::place> places;
  std::vector<blob> summaries;
  auto each = who.members.begin();
  for (const blob& part : way_in.allgather(encode(who.us().port, who.us().hosts, seats, rules.summary()))) {
    std::vector<detail::cpu_place> theirs;
    reader from(part);
    from(each->port, each->hosts, theirs, summaries.emplace_back());
    for (const detail::cpu_place& seated : theirs) places.push_back({each->host, seated.socket, seated.core});
    ++each;
  }
  who.places = std::make_shared<const std::vector<coll::place>>(std::move(places));
  who.rules = rules.agree(way_in, summaries);
  return met;
}

}  // namespace colane::job
