#pragma once

#include <colane/base/options.hpp>
#include <colane/job/wire.hpp>

#include <memory>
#include <string>
#include <vector>

namespace colane::job {

/// How a process learns its place in the job and everybody's first bytes. It is used on one thread, for a few rounds at
/// the start, and then destroyed. A program may start several jobs, one after the other.
class bootstrap {
 public:
  bootstrap(int rank, int size) noexcept : rank_(rank), size_(size) {}
  virtual ~bootstrap() = default;

  /// Which process this is, and how many there are. A process may hold several ranks.
  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// What every process gave, in order; the sizes may differ. Throws an `error`, naming who is missing if it can tell.
  virtual std::vector<blob> allgather(const blob& mine) = 0;
  /// Whether only the job can read what is gathered, so that a fresh key may travel that way. Otherwise the key is the
  /// `configured_key`.
  [[nodiscard]] virtual bool is_private() const noexcept = 0;
  /// After a round: a numeric address of this host that is known to reach another, or nothing.
  [[nodiscard]] virtual std::string proven_host() const { return {}; }

 private:
  int rank_;
  int size_;
};

/// The way in that resolved `settings` and the environment call for. Null if nothing launched this process, so that it
/// is a job of its own. Throws `invalid_argument` if something did, but there is no way to meet the others.
std::unique_ptr<bootstrap> find_bootstrap(const options& settings);

/// For a job of one process.
std::unique_ptr<bootstrap> make_solitary_bootstrap();

/// Meets at the `rendezvous` setting, which process 0 serves. Processes may start in any order.
std::unique_ptr<bootstrap> make_rendezvous(int rank, int size, const options& settings);

}  // namespace colane::job
