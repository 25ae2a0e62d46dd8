#include <colane/base/error.hpp>
#include <colane/observe/prometheus.hpp>
#include <colane/observe/text.hpp>

#include <fmt/format.h>

#include <array>
#include <iterator>
#include <map>
#include <set>

namespace colane {
namespace observe {
namespace {

struct family {
  std::string_view name;
  std::string_view type;
  std::string_view help;
};

constexpr std::array<std::pair<std::uint64_t lane_counters::*, family>, 7> lane_families{{
    {&lane_counters::messages_sent, {"colane_sent_messages_total", "counter", "Messages sent, in collectives too."}},
    {&lane_counters::bytes_sent, {"colane_sent_bytes_total", "counter", "Payload of the messages sent."}},
    {&lane_counters::messages_received, {"colane_received_messages_total", "counter", "Messages that arrived whole."}},
    {&lane_counters::bytes_received, {"colane_received_bytes_total", "counter", "Payload of the messages received."}},
    {&lane_counters::credit_stalls,
     {"colane_credit_stalls_total", "counter", "Sends that had to wait until the peer had received earlier ones."}},
    {&lane_counters::queued_sends,
     {"colane_queued_sends", "gauge", "Sends that wait for the link, for room, for credit or for their receive."}},
    {&lane_counters::unmatched_messages, {"colane_unmatched_messages", "gauge", "Messages that wait for a receive."}},
}};
constexpr family ready_family{"colane_ready_steps", "gauge", "Steps that are ready to run."};
constexpr family delay_family{"colane_dispatch_delay_seconds", "summary",
                              "Time from ready to running since the rank began, estimated from a sample."};

bool is_label_name(std::string_view name) {
  static constexpr std::string_view allowed = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !name.empty() && name.find_first_not_of(allowed) == std::string_view::npos && name.front() > '9' &&
         !name.starts_with("__");
}

/// The format has these three escapes, and takes every other character as it is.
std::string label_value(std::string_view bytes) {
  std::string text;
  for (const char letter : valid_utf8(bytes)) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text;
}

std::string labels_of(const counters& snapshot) {
  std::map<std::string_view, std::string_view> sorted{{"rank", ""}, {"peer", ""}, {"lane", ""}, {"quantile", ""}};
  for (const auto& [name, value] : snapshot.labels) {
    if (!is_label_name(name)) {
      throw error(errc::invalid_argument,
                  fmt::format("the label name {} must be letters, digits and '_', and not begin with a digit or '__'",
                              json_string(name)));
    }
    if (!sorted.emplace(name, value).second) {
      throw error(errc::invalid_argument, fmt::format("the label name \"{}\" is taken", name));
    }
  }
  std::string text = fmt::format("rank=\"{}\"", snapshot.rank);
  // To Prometheus an empty label is none.
  for (const auto& [name, value] : sorted) {
    if (!value.empty()) text += fmt::format(",{}=\"{}\"", name, label_value(value));
  }
  return text;
}

class page {
 public:
  explicit page(std::span<const counters> snapshots) : snapshots_(snapshots) {
    std::set<std::string> seen;
    for (const counters& snapshot : snapshots) {
      if (seen.insert(labels_.emplace_back(labels_of(snapshot))).second) continue;
      throw error(errc::invalid_argument,
                  fmt::format("two snapshots are both {{{}}}; add a label to tell them apart", labels_.back()));
    }
  }

  /// A family's series must stand together. `write(snapshot, lane, labels)` adds some.
  template <class Write>
  void add_family(const family& added, Write write) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", added.name, added.help, added.type);
    name_ = added.name;
    for (std::size_t i = 0; i < snapshots_.size(); ++i) {
      for (const priority lane : lanes) {
        write(snapshots_[i], lane, fmt::format("{},lane=\"{}\"", labels_[i], to_string(lane)));
      }
    }
  }

  template <class Number>
  void add_series(std::string_view labels, Number value, std::string_view suffix = "") {
    fmt::format_to(std::back_inserter(text), "{}{}{{{}}} {}\n", name_, suffix, labels, value);
  }

  std::string text;

 private:
  std::span<const counters> snapshots_;
  std::vector<std::string> labels_;
  std::string_view name_;
};

}  // namespace
}  // namespace observe

std::string prometheus_text(std::span<const counters> snapshots) {
  observe::page out(snapshots);
  for (const auto& row : observe::lane_families) {
    out.add_family(row.second, [&](const counters& snapshot, priority lane, const std::string& labels) {
      for (const peer_counters& each : snapshot.peers) {
        out.add_series(fmt::format("{},peer=\"{}\"", labels, each.peer), each[lane].*row.first);
      }
    });
  }
  out.add_family(observe::ready_family, [&](const counters& snapshot, priority lane, const std::string& labels) {
    out.add_series(labels, snapshot.dispatch[lane].ready);
  });
  out.add_family(observe::delay_family, [&](const counters& snapshot, priority lane, const std::string& labels) {
    const dispatch_counters& delays = snapshot.dispatch[lane];
    for (const auto& [quantile, delay] :
         {std::pair{"0.5", delays.p50}, {"0.9", delays.p90}, {"0.99", delays.p99}, {"1", delays.max}}) {
      const std::string seconds = fmt::to_string(std::chrono::duration<double>(delay).count());
      out.add_series(fmt::format("{},quantile=\"{}\"", labels, quantile), delays.samples == 0 ? "NaN" : seconds);
    }
    out.add_series(labels, delays.total.count(), "_sum");
    out.add_series(labels, delays.steps, "_count");
  });
  return std::move(out.text);
}

}  // namespace colane
