// A run is a few rounds. In each, the crew does some activities at once, agrees on whether all went well, and may
// shrink.
#include <colane/sched/tasks.hpp>

#include "tests/chaos/player.hpp"

#include <array>

namespace colane::chaos {
namespace {

enum class phase : std::uint8_t { work, agree, shrink };

/// Some steps after `victim` enters a phase of a round, it dies, and with it the `others`.
struct death {
  int victim;
  std::uint64_t round;
  phase during;
  std::uint64_t steps;
  std::vector<int> others{};
};

class game {
 public:
  game(std::uint64_t seed, tally& seen)
      : random_(seed * 0x2545f4914f6cdd1dU),
        setup_(draw_setup(seed)),
        job_(setup_),
        judge_(job_, seen),
        all_{seed, job_, judge_, random_.pick<std::uint64_t>({0, 2, 6, 20})},
        rounds_(2 + random_.below(3)),
        phases_(setup_.places.size()) {
    for (int left = random_.pick({0, 1, 1, 2, 3}); left > 0; --left) deaths_.push_back(draw_death());
    if (random_.one_in(2)) {
      const int sleeper = any_below(random_, size());
      const std::chrono::microseconds when(any_magnitude(random_, 12));
      job_.freeze(sleeper, when, std::chrono::microseconds(any_magnitude(random_, 12)));
    }
  }

  std::string run() {
    std::string ending;
    try {
      job_.run([this](const team& world) { return live(world); });
    } catch (const sim::failure& failure) {
      ending = std::string(failure.what()) + "\n";
    }
    const std::string trouble = judge_.verdict();
    if (trouble.empty() && ending.empty()) return {};
    return judge_.journal() + ending + trouble + "\nreplay with SIM_SEEDS=" + std::to_string(all_.seed);
  }

 private:
  [[nodiscard]] int size() const { return static_cast<int>(setup_.places.size()); }

  sim::setup draw_setup(std::uint64_t seed) {
    sim::setup drawn{.seed = seed, .time_limit = std::chrono::seconds(70), .event_limit = 2'000'000};
    const int ranks = 2 + any_below(random_, 5);
    const int hosts = 1 + any_below(random_, 3);
    for (int rank = 0; rank < ranks; ++rank) drawn.places.push_back({.host = any_below(random_, hosts), .core = rank});
    drawn.limits.credit = random_.pick<std::size_t>({4096, 4096, 32768, 524288});
    drawn.settings.team_cache = random_.pick({0, 1, 16});
    return drawn;
  }

  death draw_death() {
    death drawn{any_below(random_, size()), random_.below(rounds_),
                random_.pick({phase::work, phase::work, phase::agree, phase::shrink}), 0};
    // Deaths close together are the hard ones.
    if (!deaths_.empty() && random_.one_in(2)) {
      drawn.round = deaths_.back().round;
      drawn.during = deaths_.back().during;
    }
    drawn.steps = any_magnitude(random_, 9);
    if (!random_.one_in(4)) return drawn;
    for (int rank = 0; rank < size(); ++rank) {
      if (setup_.places[rank].host == setup_.places[drawn.victim].host) drawn.others.push_back(rank);
    }
    return drawn;
  }

  void enter(int rank, std::uint64_t round, phase now) {
    phases_[rank] = now;
    for (const death& due : deaths_) {
      if (due.victim != rank || due.round != round || due.during != now) continue;
      job_.after_steps(rank, due.steps, [this, &due] { strike(due); });
    }
  }

  void strike(const death& due) {
    constexpr std::array names{"killed at work", "killed in agree", "killed in shrink"};
    judge_.note(due.victim, names.at(static_cast<std::size_t>(phases_[due.victim])));
    if (due.others.size() > 1) judge_.note(due.victim, "its host died");
    job_.kill(due.victim);
    for (const int other : due.others) job_.kill(other);
  }

  static task<> attempt(player& self, task<> activity, priority level, bool& all_well) {
    try {
      co_await with_priority(level, activity);
    } catch (const error& failure) {
      self.give_up(failure);
      all_well = false;
    }
  }

  task<> shrink(player& self, operation_options options) {
    judge_.propose(options.tag.value, self.rank, true);
    self.crew = co_await self.crew.shrink(options);
    judge_.shrunk(options.tag.value, self.rank, self.crew.members().world_ranks());
    self.note("shrank", "to " + std::to_string(self.crew.size()));
    ++self.generation;
    self.has_windows = false;
  }

  task<> live(team world) {
    player self{all_, world.rank(), script_of(all_, static_cast<std::uint64_t>(world.rank())), world};
    for (std::uint64_t round = 0; round < rounds_; ++round) {
      const std::uint64_t first_tag = (round + 1) * 1000;
      sim::dice script = script_of(all_, first_tag);
      vary_algorithms(self.crew, script);
      bool all_well = true;
      std::vector<task<>> activities;
      for (std::uint64_t left = 1 + script.below(3); left > 0; --left) {
        const auto activity =
            script.pick({stream_messages, stream_messages, run_collectives, run_collectives, make_team, use_window});
        activities.push_back(attempt(self, activity(self, first_tag + 100 * left), any_lane(self.luck), all_well));
      }
      enter(self.rank, round, phase::work);
      co_await when_all(activities);

      enter(self.rank, round, phase::agree);
      const bool agreed = co_await self.agree(all_well, {.tag = first_tag + 1, .priority = any_lane(script)});
      if (agreed && !script.one_in(3)) continue;
      enter(self.rank, round, phase::shrink);
      co_await shrink(self, {.tag = first_tag + 2, .priority = any_lane(script)});
    }
  }

  sim::dice random_;
  sim::setup setup_;
  sim::cluster job_;
  referee judge_;
  stage all_;
  std::uint64_t rounds_;
  std::vector<phase> phases_;
  std::vector<death> deaths_;
};

}  // namespace

std::string play(std::uint64_t seed, tally& seen) { return game(seed, seen).run(); }

}  // namespace colane::chaos
