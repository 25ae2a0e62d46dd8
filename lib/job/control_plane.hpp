#pragma once

#include <colane/base/options.hpp>
#include <colane/job/acceptor.hpp>
#include <colane/job/watch.hpp>

#include <list>
#include <map>
#include <thread>

namespace colane::job {

/// A process's connections to the others, served by one sleeping thread so that they work while ranks compute. Any
/// thread may call it.
class control_plane {
 public:
  control_plane(roster who, std::vector<detail::descriptor> listeners, options settings, recipient& ranks);
  control_plane(const control_plane&) = delete;
  control_plane& operator=(const control_plane&) = delete;
  /// Hands our news over to a process that stays. It does not wait for anybody's ranks.
  ~control_plane();

  void send(letter message);
  /// Connects a TCP socket for each lane, whose ends reach the two ranks as letters.
  void dial_lanes(int from, int to);
  void publish(news item);

 private:
  /// Dialling that goes on until it works, or the watch has had time to say that the process is gone.
  struct errand {
    int index;
    directory::medium over;
    dialler::preparation prepare;
    std::function<void(std::unique_ptr<channel>)> succeed;
    std::function<void(const std::string&)> fail;
    alarm pause;
    clock::time_point began = clock::now();
    std::unique_ptr<dialler> dialling;
  };

  /// Letters to one process, on a connection that is closed when it has been idle for a while.
  struct outbox {
    explicit outbox(service& loop) : idle(loop) {}

    std::vector<letter> waiting;
    std::unique_ptr<channel> line;
    alarm idle;
  };

  void admit(std::unique_ptr<channel> line, const parcel& first);
  void read_letters(std::unique_ptr<channel> line);
  void hand_over_lane(int from, int to, priority lane, channel& line);
  void post_letter(letter message);
  void flush_outbox(int index);
  void dial_lane(int from, int to, priority lane);
  void start(errand task);
  void pursue(std::list<errand>::iterator task);
  void report_unreachable(int from, int to, const std::string& tried);
  void check_ends(int from, int to) const;

  const roster who_;
  const options settings_;
  recipient& ranks_;
  service loop_;
  directory phone_{loop_, who_};
  watch watch_{loop_, who_, phone_, ranks_};
  acceptor door_;
  std::list<errand> errands_;
  std::map<int, outbox> outboxes_;
  std::list<std::unique_ptr<channel>> inboxes_;
  std::thread thread_;
};

}  // namespace colane::job
