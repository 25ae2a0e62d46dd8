#include <colane/observe/rank_tracer.hpp>
#include <colane/observe/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace colane::observe {
namespace {

// Among events of one time Perfetto puts the ends first, so a span of no length would never end. It may also round a
// time down by a nanosecond. So however coarse the clock is, a rank's readings are two apart.
detail::time_point distinct_now() noexcept {
  thread_local detail::time_point last;
  last = std::max(std::chrono::steady_clock::now(), last + std::chrono::nanoseconds(2));
  return last;
}

// A rank shows as a process and a row as a thread. Viewers expect those numbers to be unique, and not 0.
int process_id(int world_rank) { return (world_rank + 1) * 1000; }

}  // namespace

rank_tracer::rank_tracer(int world_rank) : world_rank_(world_rank) {
  // So that the rank never waits for a reallocation. Each row may still have to end its span and a phase.
  for (std::vector<event>* events : {&waiting_, &taken_}) events->reserve(most_events + std::size_t{3} * all_rows);
}

rank_tracer::row rank_tracer::begin(priority lane, detail::trace_note note) noexcept {
  row place = lane == priority::high ? 0 : rows_per_lane + 1;
  while (spans_[place].taken) ++place;
  const std::scoped_lock lock(mutex_);
  if (!has_room()) return no_row;
  spans_[place] = {.began = distinct_now(), .taken = !is_shared(place)};
  add(spans_[place].began, place, is_shared(place) ? 'i' : 'B', std::move(note));
  return place;
}

void rank_tracer::begin_phase(row span, const char* name) noexcept {
  if (span == no_row || is_shared(span)) return;
  const detail::time_point now = distinct_now();
  const std::scoped_lock lock(mutex_);
  if (std::exchange(spans_[span].in_phase, false)) add(now, span, 'E', {});
  if (!has_room()) return;
  spans_[span].in_phase = true;
  add(now, span, 'B', {.category = "phase", .name = name});
}

void rank_tracer::end(row span, detail::trace_note note) noexcept {
  if (span == no_row) return;
  const detail::time_point now = distinct_now();
  const std::scoped_lock lock(mutex_);
  std::string sole_phase = std::exchange(note.name, is_shared(span) ? "end" : "");
  if (is_shared(span)) {
    if (has_room()) add(now, span, 'i', std::move(note));
    return;
  }
  const open_span ended = std::exchange(spans_[span], {});
  if (ended.in_phase) {
    add(now, span, 'E', {});
  } else if (!sole_phase.empty() && waiting_.size() < most_events) {
    add(ended.began, span, 'B', {.category = "phase", .name = std::move(sole_phase)});
    add(now, span, 'E', {});
  }
  add(now, span, 'E', std::move(note));
}

bool rank_tracer::has_room() noexcept {
  if (waiting_.size() < most_events) return true;
  ++newly_left_out_;
  return false;
}

void rank_tracer::add(detail::time_point when, row place, char kind, detail::trace_note note) noexcept {
  for (std::string* text : {&note.name, &note.text}) {
    if (text->size() > longest_text) text->substr(0, longest_text).swap(*text);
  }
  waiting_.push_back({when, place, kind, std::move(note)});
}

void rank_tracer::drain(std::string& lines, detail::time_point origin) {
  std::uint64_t missed = 0;
  {
    const std::scoped_lock lock(mutex_);
    waiting_.swap(taken_);
    missed = std::exchange(newly_left_out_, 0);
  }
  if (named_.none()) {
    constexpr auto format = R"(,{{"ph":"M","name":"process_{}","pid":{},"args":{{"{}":{}}}}})"
                            "\n";
    lines += fmt::format(format, "name", process_id(world_rank_), "name", fmt::format("\"rank {}\"", world_rank_));
    lines += fmt::format(format, "sort_index", process_id(world_rank_), "sort_index", world_rank_);
    for (const row first : {row{0}, rows_per_lane + 1}) name_row(lines, first);
  }
  for (const event& each : taken_) write(lines, each, origin);
  if (missed != 0) {
    left_out_ += missed;
    const detail::trace_note gap{.category = "trace", .name = "spans left out", .numbers = {{{"count", missed}}}};
    write(lines, {taken_.back().when, all_rows - 1, 'i', gap}, origin);
  }
  taken_.clear();
}

void rank_tracer::write(std::string& lines, const event& written, detail::time_point origin) {
  if (!named_[written.place]) name_row(lines, written.place);
  const detail::trace_note& note = written.note;
  const auto out = std::back_inserter(lines);
  const auto since = std::max(std::chrono::nanoseconds(written.when - origin).count(), std::int64_t{0});
  const int process = process_id(world_rank_);
  fmt::format_to(out, R"(,{{"ph":"{}","pid":{},"tid":{},"ts":{}.{:03})", written.kind, process,
                 process + 1 + static_cast<int>(written.place), since / 1000, since % 1000);
  if (written.kind != 'E') fmt::format_to(out, R"(,"cat":"{}","name":{})", note.category, json_string(note.name));
  lines += R"(,"args":{)";
  for (const auto& [key, value] : note.numbers) {
    // A viewer may read numbers as doubles, which would change a large tag.
    const char* const quote = value >> 53 != 0 ? "\"" : "";
    if (key != nullptr) fmt::format_to(out, R"("{0}":{1}{2}{1},)", key, quote, value);
  }
  if (note.text_key != nullptr) fmt::format_to(out, R"("{}":{},)", note.text_key, json_string(note.text));
  if (lines.back() == ',') lines.pop_back();
  lines += "}}\n";
}

void rank_tracer::name_row(std::string& lines, row place) {
  named_.set(place);
  std::string name = place <= rows_per_lane ? "high lane" : "normal lane";
  if (const row number = place % (rows_per_lane + 1); number != 0) {
    name += is_shared(place) ? " +more" : fmt::format(" +{}", number);
  }
  constexpr auto format = R"(,{{"ph":"M","name":"thread_{0}","pid":{1},"tid":{2},"args":{{"{0}":{3}}}}})"
                          "\n";
  const int process = process_id(world_rank_);
  const int thread = process + 1 + static_cast<int>(place);
  lines += fmt::format(format, "name", process, thread, json_string(name));
  lines += fmt::format(format, "sort_index", process, thread, place);
}

}  // namespace colane::observe
