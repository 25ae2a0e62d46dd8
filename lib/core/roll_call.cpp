#include <colane/core/endpoint.hpp>
#include <colane/core/group_table.hpp>
#include <colane/core/roll_call.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace colane::core {
namespace {

constexpr std::size_t ranks_named = 16;
constexpr std::size_t places_named = 4;
// An answer stays short, also from a rank that waits for everybody.
constexpr std::size_t waits_told = 64;

enum class roll_word : std::uint32_t { question, answer, findings };

/// The ranks that an answer waits for follow it, or the text of the findings.
struct roll_notice {
  group_key marker = group_table::not_a_revocation;
  roll_word what = roll_word::question;
  std::int32_t speaker = 0;
  call_name about;
  call_name pending;
  std::uint64_t has_pending = 0;
};

void tell_roll(endpoint& home, std::span<const int> ranks, roll_notice head, detail::const_bytes rest = {}) {
  head.speaker = home.rank();
  std::vector<std::byte> notice(sizeof head + rest.size());
  detail::copy_bytes(detail::store(notice.data(), head), rest);
  home.connector().announce(ranks, notice);
}

}  // namespace

std::string name_ranks(const std::set<int>& ranks) {
  const std::size_t named = std::min(ranks.size(), ranks_named);
  const auto end = std::next(ranks.begin(), static_cast<std::ptrdiff_t>(named));
  std::string text = fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(ranks.begin(), end, ", "));
  if (named < ranks.size()) text += fmt::format(" and {} more", ranks.size() - named);
  return text;
}

std::string name_place(const call_name& where, space_id from) {
  return fmt::format("{}the {} lane, tag {}", where.space != from ? fmt::format("team {}, ", key_of(where.space)) : "",
                     to_string(static_cast<priority>(where.lane)), where.tag);
}

/// A roll call of this rank's: it waits for its turn, asks, and waits for the answers.
class roll_call::inquiry final : private detail::timer {
 public:
  inquiry(roll_call& owner, const call_name& about, const group& team, bool holds_all)
      : owner_(owner), home_(owner.home_), about_(about), members_(team.world_ranks()), holds_all_(holds_all) {
    // Members stall together, so they take turns: the first question then reaches most before they would ask.
    home_.sched().timers().add(*this, home_.sched().now() + owner.period_ / 4 / team.size() * team.rank());
  }
  inquiry(const inquiry&) = delete;
  inquiry& operator=(const inquiry&) = delete;
  ~inquiry() { home_.sched().timers().remove(*this); }

  void take(int rank, const attendance& answer) {
    answered_.insert(rank);
    if (answer.pending == about_) {
      present_.insert(rank);
      awaited_.insert(answer.waits_for.begin(), answer.waits_for.end());
    } else if (answer.pending) {
      astray_[*answer.pending].insert(rank);
    }
  }

 private:
  void expired() noexcept override {
    record& known = owner_.records_.at(about_);
    const attendance own = owner_.own_state_(about_);
    if (!answered_.empty()) {
      known.findings = conclude();
      const auto text = std::as_bytes(std::span(known.findings));
      tell_roll(home_, members_, {.what = roll_word::findings, .about = about_}, text);
    } else if (own.pending == about_) {
      known.asked_at = home_.sched().now();
      known.asker = home_.rank();
      take(home_.rank(), own);
      tell_roll(home_, members_, {.about = about_});
      return home_.sched().timers().add(*this, known.asked_at + owner_.period_ / 2);
    }
    known.ours.reset();  // deletes this
  }

  [[nodiscard]] std::string conclude() const {
    const auto is_absent = [&](int rank) { return answered_.contains(rank) && !present_.contains(rank); };
    // One that is waited for has yet to do its part. A silent one may have stopped inside, and let others through.
    const bool none_is_through = holds_all_ && std::ranges::any_of(awaited_, is_absent);
    const bool all_take_part = !is_service(about_.space);
    std::set<int> late;
    std::set<int> silent;
    std::set<int> unclear;
    for (const int rank : members_) {
      if (present_.contains(rank) || home_.has_lost(rank)) continue;
      if (awaited_.contains(rank) || none_is_through) {
        (answered_.contains(rank) ? late : silent).insert(rank);
      } else if (all_take_part) {
        unclear.insert(rank);
      }
    }
    std::string text;
    if (!late.empty()) text += fmt::format(" Not arrived: {}.", name_ranks(late));
    if (!silent.empty()) text += fmt::format(" Silent, so computing or stopped: {}.", name_ranks(silent));
    if (!unclear.empty()) text += fmt::format(" Not arrived, or already through: {}.", name_ranks(unclear));
    std::size_t named = 0;
    for (const auto& [where, ranks] : astray_) {
      if (++named > places_named) break;
      text += fmt::format(" In the same call on {}: {}.", name_place(where, about_.space), name_ranks(ranks));
    }
    return text.empty() ? " All members have arrived." : text;
  }

  roll_call& owner_;
  endpoint& home_;
  call_name about_;
  std::vector<int> members_;
  bool holds_all_;
  std::set<int> answered_;
  std::set<int> present_;
  std::set<int> awaited_;
  std::map<call_name, std::set<int>> astray_;
};

roll_call::roll_call(endpoint& home, std::chrono::nanoseconds period, witness own_state)
    : home_(home), period_(period), own_state_(std::move(own_state)) {
  home_.groups().on_other_notice = [this](detail::const_bytes notice) { on_notice(notice); };
}

roll_call::~roll_call() { home_.groups().on_other_notice = nullptr; }

void roll_call::begin(const call_name& stalled, const group& team, bool holds_all) {
  record& known = record_of(stalled);
  if (!known.ours && !is_recent(known)) known.ours = std::make_unique<inquiry>(*this, stalled, team, holds_all);
}

std::string roll_call::findings(const call_name& stalled) const {
  const auto known = records_.find(stalled);
  return known != records_.end() ? known->second.findings : "";
}

bool roll_call::is_recent(const record& known) const { return known.asked_at + period_ > home_.sched().now(); }

roll_call::record& roll_call::record_of(const call_name& about) {
  // A report comes up to two periods after its roll call, if the rank is in its loop.
  const detail::time_point now = home_.sched().now();
  std::erase_if(records_, [&](const auto& old) { return !old.second.ours && old.second.asked_at + 3 * period_ < now; });
  return records_[about];
}

void roll_call::on_notice(detail::const_bytes notice) {
  if (notice.size() < sizeof(roll_notice)) return;
  const auto said = detail::load<roll_notice>(notice.data());
  const detail::const_bytes rest = notice.subspan(sizeof said);
  if (said.what == roll_word::question) return on_question(said.about, said.speaker);
  const auto known = records_.find(said.about);
  if (known == records_.end()) return;
  if (said.what == roll_word::findings) {
    known->second.findings = detail::as_text(rest);
  } else if (known->second.ours && known->second.asker == home_.rank() && is_recent(known->second)) {
    attendance answer{.waits_for = std::vector<int>(rest.size() / sizeof(int))};
    if (said.has_pending != 0) answer.pending = said.pending;
    detail::copy_bytes(reinterpret_cast<std::byte*>(answer.waits_for.data()),
                       rest.first(answer.waits_for.size() * sizeof(int)));
    known->second.ours->take(said.speaker, answer);
  }
}

// Of members that ask at once, the lowest goes on.
void roll_call::on_question(const call_name& about, int asker) {
  record& known = record_of(about);
  if (known.asked_at + period_ / 2 > home_.sched().now() && known.asker < asker) return;
  known.asked_at = home_.sched().now();
  known.asker = asker;
  known.ours.reset();
  const attendance own = own_state_(about);
  const roll_notice head{.what = roll_word::answer,
                         .about = about,
                         .pending = own.pending.value_or(call_name()),
                         .has_pending = own.pending ? 1U : 0U};
  const auto waits = std::span(own.waits_for).first(std::min(own.waits_for.size(), waits_told));
  tell_roll(home_, std::span(&asker, 1), head, std::as_bytes(waits));
}

}  // namespace colane::core
