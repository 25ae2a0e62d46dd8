#include <colane/base/log.hpp>
#include <colane/core/endpoint.hpp>
#include <colane/core/matcher.hpp>
#include <colane/core/peer.hpp>
#include <colane/core/roll_call.hpp>
#include <colane/core/stall_reporter.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

namespace colane::core {
namespace {

// So a report comes at most a twelfth late.
constexpr unsigned sweeps_of_patience = 12;
constexpr unsigned overdue_age = sweeps_of_patience + 1;
constexpr unsigned reported_age = overdue_age + 1;
constexpr std::size_t reports_per_sweep = 8;
constexpr std::size_t lookalikes_named = 4;

std::string name_team(const group& team) {
  if (team.key() == 0) return "the world team";
  const std::vector<int> members = team.world_ranks();
  return fmt::format("team {} ({})", team.key(), name_ranks({members.begin(), members.end()}));
}

}  // namespace

stall_reporter::stall_reporter(endpoint& home, const options& settings, bool (*holds_all)(const signature&))
    : home_(home), patience_(*settings.stall_report_s), holds_all_(holds_all) {
  const auto period = std::chrono::nanoseconds(patience_) / sweeps_of_patience;
  roll_ = std::make_unique<roll_call>(home, period, [this](const call_name& asked) { return attendance_in(asked); });
  home.sched().watch().attach(*this, period, std::chrono::milliseconds(*settings.hold_report_ms));
}

stall_reporter::~stall_reporter() { home_.sched().watch().detach(); }

bool stall_reporter::sweep() noexcept {
  const sightings found = look_around();
  bool any_overdue = false;
  for (const sighting& seen : found) {
    if (seen.op->age() < overdue_age) seen.op->set_age(seen.op->age() + 1);
    any_overdue = any_overdue || seen.op->age() == overdue_age;
  }

  call_the_roll(found);

  std::map<std::tuple<space_id, std::uint64_t, priority, int>, sightings> calls;
  for (std::size_t i = 0; any_overdue && i < found.size(); ++i) {
    const addressed_operation& op = *found[i].op;
    calls[{op.space(), op.tag_, found[i].lane, op.call_ != nullptr ? no_peer : found[i].peer}].push_back(found[i]);
  }
  std::size_t stalls = 0;
  for (const auto& [key, parts] : calls) {
    unsigned oldest = 0;
    for (const sighting& part : parts) oldest = std::max(oldest, part.op->age());
    if (oldest < overdue_age) continue;
    if (oldest == overdue_age && ++stalls <= reports_per_sweep) detail::log(describe(parts));
    for (const sighting& part : parts) part.op->set_age(reported_age);
  }
  if (stalls > reports_per_sweep) {
    detail::log(fmt::format("rank {}: {} more have been pending as long", home_.rank(), stalls - reports_per_sweep));
  }
  return std::any_of(found.begin(), found.end(), [](const sighting& seen) { return seen.op->age() < overdue_age; });
}

call_name stall_reporter::name_of(const sighting& part) {
  const addressed_operation& op = *part.op;
  return {op.space(), op.tag_, static_cast<std::uint64_t>(part.lane), op.call_->count, op.call_->call};
}

// One sweep before the report, so that it can say what was found. Members choose alike if there are too many.
void stall_reporter::call_the_roll(const sightings& found) {
  std::map<call_name, const addressed_operation*> due;
  for (const sighting& part : found) {
    if (part.op->call_ != nullptr && part.op->age() == overdue_age - 1) due.emplace(name_of(part), part.op);
  }
  std::size_t begun = 0;
  for (const auto& [name, op] : due) {
    if (++begun > reports_per_sweep) break;
    roll_->begin(name, *op->team_, holds_all_(*op->call_));
  }
}

attendance stall_reporter::attendance_in(const call_name& asked) const {
  attendance own;
  for (const sighting& part : look_around()) {
    if (part.op->call_ == nullptr || *part.op->call_ != signature{asked.count, asked.call}) continue;
    if (own.pending != asked) own.pending = name_of(part);
    if (name_of(part) == asked) own.waits_for.push_back(part.peer);
  }
  return own;
}

stall_reporter::sightings stall_reporter::look_around() const {
  sightings found;
  // A plain receive may rightly wait for ever.
  for (receive_operation* receive : home_.matching().waiting_receives()) {
    if (receive->call_ != nullptr) found.push_back({receive, receive->key.source, receive->key.lane, "a message from"});
  }
  for (int rank = 0; rank < home_.size(); ++rank) {
    peer* const known = home_.find_peer(rank);
    if (known == nullptr) continue;
    for (const priority which : lanes) look_at(known->lane(which), found);
  }
  return found;
}

void stall_reporter::look_at(lane_end& lane, sightings& found) {
  const auto note = [&](addressed_operation* op, const char* waits_for) {
    found.push_back({op, lane.world_rank, lane.level, waits_for});
  };
  for (send_operation* send : lane.sends.uncommitted()) {
    note(send, send->stage_ == send_operation::stage::queued ? "room on the link to" : "a matching receive on");
  }
  constexpr const char* under_way = "the end of a transfer with";
  for (const auto& [transfer, upload] : lane.uploads.uploads_) note(upload.send, under_way);
  for (const auto& [transfer, download] : lane.downloads.downloads_) {
    if (download.receive->call_ != nullptr) note(download.receive, under_way);
  }
  lane.writer.for_each_dependant([&](const frame_writer::dependant& waiting) {
    if (waiting.is_send) note(static_cast<send_operation*>(waiting.op), under_way);
  });
}

std::string stall_reporter::describe(const sightings& parts) const {
  std::map<std::string_view, std::set<int>> peers_by_wait;
  for (const sighting& part : parts) peers_by_wait[part.waits_for].insert(part.peer);
  std::vector<std::string> waits;
  waits.reserve(peers_by_wait.size());
  for (const auto& [waits_for, peers] : peers_by_wait) {
    waits.push_back(fmt::format("{} {}", waits_for, name_ranks(peers)));
  }

  const addressed_operation& op = *parts[0].op;
  const std::string what = op.call_ != nullptr
                               ? op.team_->describe(*op.call_)
                               : fmt::format("a send of {} bytes", static_cast<const send_operation&>(op).data_.size());
  const bool library_chose_tag = is_service(op.space());
  return fmt::format("rank {}: {} has been pending for {} s on {}, {} lane{}. It waits for {}.{}{}", home_.rank(), what,
                     patience_.count(), name_team(*op.team_), to_string(parts[0].lane),
                     library_chose_tag ? "" : fmt::format(", tag {}", op.tag_), fmt::join(waits, ", and for "),
                     describe_lookalikes(parts[0]), op.call_ != nullptr ? roll_->findings(name_of(parts[0])) : "");
}

// For a collective: the same call under another envelope. For a send: its peer may be sending first too.
std::string stall_reporter::describe_lookalikes(const sighting& stalled) const {
  const addressed_operation& op = *stalled.op;
  std::map<std::tuple<bool, space_id, priority, std::uint64_t>, std::set<int>> senders;
  for (const unmatched_message* message : home_.matching().waiting_messages()) {
    const envelope& label = message->head.label;
    const bool same_space = label.space == op.space();
    const bool just_early = same_space && label.lane == stalled.lane && label.tag == op.tag_;
    const bool alike = op.call_ != nullptr
                           ? is_collective(label.space) && message->head.call == *op.call_ && !just_early
                           : same_space && label.source == stalled.peer;
    if (alike) senders[{!same_space, label.space, label.lane, label.tag}].insert(label.source);
  }
  std::string text;
  std::size_t named = 0;
  for (const auto& [where, ranks] : senders) {
    if (++named > lookalikes_named) break;
    const auto& [elsewhere, space, lane, tag] = where;
    text += fmt::format(" Unmatched here: {} from {} on {}.", op.call_ != nullptr ? "the same call" : "a message",
                        name_ranks(ranks), name_place({space, tag, static_cast<std::uint64_t>(lane)}, op.space()));
  }
  return text;
}

void stall_reporter::report(const detail::long_hold& hold) noexcept {
  detail::log(fmt::format(
      "rank {}: a task held the core for {} ms while high-priority work waited{}. Let it await yield() more often, or "
      "use offload().{}",
      home_.rank(), std::chrono::duration_cast<std::chrono::milliseconds>(hold.length).count(),
      hold.steps > 1 ? fmt::format(" (timed over {} steps)", hold.steps) : "",
      hold.unreported > 0 ? fmt::format(" It happened {} more times since the last report.", hold.unreported) : ""));
}

}  // namespace colane::core
