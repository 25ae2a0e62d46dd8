#include <colane/coll/founding.hpp>
#include <colane/coll/service_allreduce.hpp>
#include <colane/coll/signature.hpp>
#include <colane/coll/team_state.hpp>
#include <colane/core/endpoint.hpp>

#include <algorithm>
#include <memory>
#include <string>

namespace colane::coll {
namespace {

/// A vote that carries if every member names the same key. 0, the world's key, stands for none.
struct unanimous_key {
  core::group_key key = 0;

  void merge(const unanimous_key& other) noexcept { key = key == other.key ? key : 0; }
};

struct common_ids {
  id_set free;

  void merge(const common_ids& other) noexcept { free.intersect(other.free); }
};

/// Whether all could take the chosen id, and a key with it that is new to all.
struct confirmation {
  std::uint64_t taken = 0;
  core::group_key key = 0;

  void merge(const confirmation& other) noexcept { *this = {taken & other.taken, std::max(key, other.key)}; }
};

/// Holds an id until it is kept.
class id_claim {
 public:
  id_claim(id_pool& pool, std::size_t id) noexcept : pool_(pool), id_(id), held_(pool.take(id)) {}
  id_claim(const id_claim&) = delete;
  id_claim& operator=(const id_claim&) = delete;
  ~id_claim() {
    if (held_) pool_.release(id_);
  }

  [[nodiscard]] bool held() const noexcept { return held_; }
  void keep() noexcept { held_ = false; }

 private:
  id_pool& pool_;
  std::size_t id_;
  bool held_;
};

/// One founding's place among those with its tag.
class turn {
 public:
  turn(team_state& parent, std::uint64_t tag, const detail::waiter* caller)
      : lines_(parent.foundings()), line_(lines_.try_emplace(tag).first) {
    founding_line& line = line_->second;
    if (line.length != 0 && line.caller != caller) {
      throw error(errc::invalid_argument,
                  "another task is making a team from this one with the same tag; concurrent tasks need distinct tags, "
                  "lanes or teams");
    }
    line.caller = caller;
    ++line.length;
  }
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;
  ~turn() {
    if (--line_->second.length == 0) lines_.erase(line_);
  }

  [[nodiscard]] auto await_it() const noexcept { return line_->second.front.lock(); }

 private:
  std::map<std::uint64_t, founding_line>& lines_;
  std::map<std::uint64_t, founding_line>::iterator line_;
};

task<std::unique_ptr<team_state>> revive(const gathering& members, job_context& job) {
  std::unique_ptr<team_state> dormant = job.cache.claim(members.world_ranks);
  unanimous_key vote{dormant ? dormant->key() : 0};
  try {
    co_await service_allreduce(members, vote);
  } catch (...) {
    job.cache.discard(std::move(dormant));
    throw;
  }
  if (vote.key != 0) co_return dormant;
  job.cache.discard(std::move(dormant));
  co_return nullptr;
}

/// Gives a key whose id every member has taken, or nothing if they have none free in common.
task<std::optional<core::group_key>> agree_on_key(const gathering& members, job_context& job) {
  bool cache_emptied = false;
  for (std::size_t attempt = 0;; ++attempt) {
    common_ids common{job.ids.free()};
    co_await service_allreduce(members, common);
    // Foundings that ran into each other look in different places next.
    const std::optional<std::size_t> id = common.free.first_near((members.tag ^ members.call.count) * attempt >> 32);
    if (!id) {
      if (std::exchange(cache_emptied, true)) co_return std::nullopt;
      job.cache.shrink_to(0);
      continue;
    }
    id_claim claim(job.ids, *id);
    confirmation all{claim.held() ? 1U : 0U, job.ids.next_key(*id)};
    co_await service_allreduce(members, all);
    if (all.taken == 0) continue;
    claim.keep();
    co_return all.key;
  }
}

}  // namespace

task<team> found_team(team parent, std::vector<int> world_ranks, std::uint64_t tag, const detail::waiter* caller) {
  team_state& origin = parent.state();
  job_context& job = *origin.job();
  const auto own_place = std::find(world_ranks.begin(), world_ranks.end(), origin.home().rank()) - world_ranks.begin();
  const gathering members{origin, world_ranks, static_cast<std::size_t>(own_place), tag,
                          founding_signature(world_ranks.size(), digest_of_members(world_ranks))};
  const turn place(origin, tag, caller);
  std::unique_ptr<team_state> made;
  std::optional<core::group_key> key;
  try {
    const mutex::guard at_front = co_await place.await_it();
    if (origin.revocation()) std::rethrow_exception(origin.revocation());
    made = co_await revive(members, job);
    if (made) {
      key = job.ids.next_key(core::id_of(made->key()));
    } else {
      key = co_await agree_on_key(members, job);
    }
  } catch (const error& cause) {
    origin.revoke(cause);
    throw;
  }
  if (!key) {
    throw error(errc::limit_exceeded, "the members have no team id free in common: a rank can be in " +
                                          std::to_string(id_set::capacity) + " teams at once");
  }
  if (!made) made = std::make_unique<team_state>(origin.home(), std::move(world_ranks));
  made->begin_life(*key, origin.job());
  co_return team(*made.release());
}

}  // namespace colane::coll
