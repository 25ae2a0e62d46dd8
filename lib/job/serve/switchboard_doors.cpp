// What the switchboard does for servers.
#include <colane/job/serve/switchboard.hpp>

#include <algorithm>

namespace colane::serve {

ticket switchboard::listen(reporter rank, const job::address& where, door_rules rules) {
  const ticket listener = ++tickets_;
  loop_.post([this, listener, rank = std::move(rank), where, rules = std::move(rules)] {
    try {
      door& entrance = find_or_open_door(rank, where, rules);
      entrance.members.push_back({listener, rank});
      (*rank)(listener, terms{entrance.bound, rules.max_message});
    } catch (const error& why) {
      (*rank)(listener, why);
    }
  });
  return listener;
}

void switchboard::stop_listening(ticket listener) {
  loop_.post([this, listener] {
    for (const std::shared_ptr<door>& each : doors_) {
      std::erase_if(each->members, [&](const member& one) { return one.listener == listener; });
    }
    doors_.remove_if([](const std::shared_ptr<door>& each) { return each->members.empty(); });
  });
}

switchboard::door& switchboard::find_or_open_door(const reporter& rank, const job::address& where,
                                                  const door_rules& rules) {
  for (const std::shared_ptr<door>& each : doors_) {
    if (!rules.shared || !each->rules.shared || each->rules.address != rules.address) continue;
    // A rank's second listener on port 0 is another port.
    if (std::ranges::count(each->members, rank, &member::rank) != 0) continue;
    if (each->rules == rules) return *each;
    throw error(errc::invalid_argument, "the ranks that share " + rules.address + " gave different keys or limits");
  }
  detail::descriptor listening = where.listen();
  auto opened = std::make_shared<door>(door{.rules = rules, .bound = job::address::of(listening.get()).to_string()});
  const auto let_in = [this, entrance = std::weak_ptr(opened)](std::unique_ptr<job::channel> channel,
                                                               const job::parcel& first) {
    admit(entrance.lock(), std::move(channel), first);
  };
  opened->acceptor =
      std::make_unique<job::acceptor>(loop_, credentials_for(rules.key), let_in, rules.handshake_timeout);
  opened->acceptor->add(std::move(listening));
  return *doors_.emplace_back(std::move(opened));
}

void switchboard::admit(const std::shared_ptr<door>& entrance, std::unique_ptr<job::channel> channel,
                        const job::parcel& first) {
  job::reader words(first.body);
  const auto kind = words.next<opening>();
  if (kind == opening::lane) return admit_lane(*channel, words);
  if (kind != opening::hello) throw error(errc::refused, "it did not say hello");
  const terms agreed{job::address::of_peer(channel->socket()).to_string(),
                     std::min(words.next<std::uint64_t>(), entrance->rules.max_message)};
  if (entrance->connections >= entrance->rules.max_connections) {
    const std::string why = "the server is full (max_connections is " + std::to_string(entrance->connections) + ")";
    channel->send(job::encode(opening::refusal, why));
    throw error(errc::refused, why);
  }
  job::keep_alive(channel->socket());
  const pass granted{++tickets_, job::random_token()};
  channel->send(job::encode(opening::welcome, granted, agreed.max_message));

  const member chosen = entrance->members.front();
  entrance->members.pop_front();
  entrance->members.push_back(chosen);
  ++entrance->connections;
  lines_[granted.line] = {.rank = chosen.rank,
                          .address = agreed.address,
                          .channel = std::move(channel),
                          .came_by = entrance,
                          .lanes_pass = granted,
                          .expects_lane = {true, true}};
  (*chosen.rank)(chosen.listener, caller{granted.line, agreed});
  read_proposals(granted.line);
}

void switchboard::admit_lane(job::channel& channel, job::reader& words) {
  const auto shown = words.next<pass>();
  const priority lane = words.next<priority>() == priority::high ? priority::high : priority::normal;
  line* const owner = find_live(shown.line);
  if (owner == nullptr || !job::same_secret(shown.secret, owner->lanes_pass.secret) ||
      !std::exchange(owner->expects_lane[lane], false)) {
    throw error(errc::refused, "it is a lane of no connection that waits for one");
  }
  (*owner->rank)(shown.line, job::proposal::of_socket(lane, channel.release()));
}

}  // namespace colane::serve
