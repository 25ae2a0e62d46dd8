#include <colane/job/control_plane.hpp>
#include <colane/job/service_thread.hpp>
#include <colane/tcp/transport.hpp>

#include <fmt/format.h>

namespace colane::job {
namespace {

using namespace std::chrono_literals;

constexpr auto errand_pause = 250ms;
constexpr auto errand_time = 15s;
constexpr auto outbox_idle_time = 1s;

}  // namespace

control_plane::control_plane(roster who, std::vector<detail::descriptor> listeners, options settings, recipient& ranks)
    : who_(std::move(who)),
      settings_(std::move(settings)),
      ranks_(ranks),
      door_(loop_, {.key = who_.key, .job = who_.job, .listener = who_.self},
            [this](std::unique_ptr<channel> line, const parcel& first) { admit(std::move(line), first); }) {
  for (detail::descriptor& listening : listeners) door_.add(std::move(listening));
  thread_ = start_service_thread(loop_, fmt::format("rank {}", who_.us().first_rank));
}

control_plane::~control_plane() {
  loop_.post([this] { watch_.leave([this] { loop_.stop(); }); });
  thread_.join();
}

void control_plane::send(letter message) {
  loop_.post([this, held = std::make_shared<letter>(std::move(message))] { post_letter(std::move(*held)); });
}

void control_plane::dial_lanes(int from, int to) {
  for (const priority lane : lanes) loop_.post([this, from, to, lane] { dial_lane(from, to, lane); });
}

void control_plane::publish(news item) {
  loop_.post([this, item = std::move(item)]() mutable { watch_.publish(std::move(item)); });
}

void control_plane::admit(std::unique_ptr<channel> line, const parcel& first) {
  reader words(first.body);
  const auto use = words.next<purpose>();
  if (use == purpose::lane) {
    const auto from = words.next<std::int32_t>();
    const auto to = words.next<std::int32_t>();
    check_ends(from, to);
    return hand_over_lane(from, to, words.next<priority>(), *line);
  }
  keep_alive(line->socket());
  if (use == purpose::letters) return read_letters(std::move(line));
  const auto index = words.next<std::int32_t>();
  if (index < 0 || index >= std::ssize(who_.members)) throw error(errc::refused, "it names no process of this job");
  watch_.adopt(index, std::move(line));
}

void control_plane::check_ends(int from, int to) const {
  if (from >= 0 && from < who_.size() && to < who_.size() && who_.is_ours(to)) return;
  throw error(errc::refused, fmt::format("a letter from rank {} to rank {} does not belong here", from, to));
}

void control_plane::read_letters(std::unique_ptr<channel> line) {
  const auto inbox = inboxes_.insert(inboxes_.end(), std::move(line));
  (*inbox)->on_end([this, inbox](int /*failure*/) { inboxes_.erase(inbox); });
  (*inbox)->receive_all([this](parcel received) {
    letter message;
    blob content;
    reader(received.body)(message.from, message.to, content);
    check_ends(message.from, message.to);
    message.content = proposal::decode(content, std::move(received.descriptors));
    ranks_.deliver(std::move(message));
  });
}

void control_plane::hand_over_lane(int from, int to, priority lane, channel& line) {
  ranks_.deliver(letter{from, to, proposal::of_socket(lane, line.release())});
}

void control_plane::post_letter(letter message) {
  const int index = who_.member_of(message.to);
  if (watch_.is_gone(index)) return;
  const auto [box, is_new] = outboxes_.try_emplace(index, loop_);
  box->second.waiting.push_back(std::move(message));
  if (box->second.line) flush_outbox(index);
  if (!is_new) return;

  const auto succeed = [this, index](std::unique_ptr<channel> line) {
    line->send(encode(purpose::letters));
    outboxes_.at(index).line = std::move(line);
    flush_outbox(index);
  };
  const auto fail = [this, index](const std::string& tried) {
    for (const letter& each : outboxes_.at(index).waiting) report_unreachable(each.from, each.to, tried);
    outboxes_.erase(index);
  };
  start({index, directory::medium::any, keep_alive, succeed, fail, alarm(loop_)});
}

void control_plane::flush_outbox(int index) {
  outbox& box = outboxes_.at(index);
  for (letter& each : std::exchange(box.waiting, {})) {
    blob body = encode(each.from, each.to, each.content.encode());
    box.line->send(parcel{std::move(body), std::move(each.content.introduction.descriptors)});
  }
  box.idle.set(outbox_idle_time, [this, index, &box] {
    if (!box.line->flushed() && !watch_.is_gone(index)) return flush_outbox(index);
    outboxes_.erase(index);
  });
}

void control_plane::dial_lane(int from, int to, priority lane) {
  const auto mark = [this, lane](int socket) { tcp::mark(socket, lane, settings_); };
  const auto succeed = [this, from, to, lane](std::unique_ptr<channel> line) {
    line->send(encode(purpose::lane, std::int32_t{from}, std::int32_t{to}, lane));
    hand_over_lane(to, from, lane, *line);
  };
  const auto fail = [this, from, to](const std::string& tried) { report_unreachable(from, to, tried); };
  start({who_.member_of(to), directory::medium::tcp, mark, succeed, fail, alarm(loop_)});
}

void control_plane::start(errand task) { pursue(errands_.insert(errands_.end(), std::move(task))); }

void control_plane::pursue(std::list<errand>::iterator task) {
  const auto conclude = [this, task](dialled result) {
    if (!result.line && !watch_.is_gone(task->index) && clock::now() - task->began < errand_time) {
      return task->pause.set(errand_pause, [this, task] { pursue(task); });
    }
    const errand done = std::move(*task);
    errands_.erase(task);
    result.line ? done.succeed(std::move(result.line)) : done.fail(result.tried);
  };
  task->dialling = phone_.dial(task->index, conclude, task->over, task->prepare);
}

// Both ranks must hear of it, and the tree may still have a way round.
void control_plane::report_unreachable(int from, int to, const std::string& tried) {
  if (watch_.is_gone(who_.member_of(to))) return;
  watch_.publish({.what = news::topic::unreachable,
                  .rank = from,
                  .peers = {to},
                  .text = fmt::format("rank {} cannot reach rank {}: tried {}", from, to, tried)});
}

}  // namespace colane::job
