// A client of the TCPStore that torchrun's agent serves on MASTER_PORT (PyTorch 2.2 and newer). Anybody can use that
// store, so the key stays out of it, and every value is signed.
//
// The store outlives workers that are restarted. So for each round rank 0 names a fresh folder, and the others follow
// it to the newest one that they have not yet written in.
#include <colane/job/key.hpp>
#include <colane/job/launchers/conversation.hpp>
#include <colane/job/launchers/launchers.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <thread>

namespace colane::job {
namespace {

const std::string torch_name = "torchrun's store";
const std::string newest_folder = "/colane/newest";

class torch_store {
 public:
  explicit torch_store(const std::string& host_and_port) : agent_(conversation::dial(host_and_port, torch_name)) {
    constexpr std::uint32_t magic = 0x3C85F7CE;
    agent_.say(raw(query::validate) + raw(magic));
  }

  void set(const std::string& key, const std::string& value) {
    agent_.say(raw(query::set) + sized(key) + sized(value));
  }

  /// The key must be there.
  std::string get(const std::string& key) {
    constexpr std::uint64_t longest = 1 << 24;
    agent_.say(raw(query::get) + sized(key));
    const auto size = hear<std::uint64_t>();
    if (size > longest) throw error(errc::refused, "what listens on MASTER_PORT is not " + torch_name);
    return agent_.hear(size);
  }

  std::int64_t add(const std::string& key, std::int64_t amount) {
    agent_.say(raw(query::add) + sized(key) + raw(amount));
    return hear<std::int64_t>();
  }

  bool has(const std::string& key) {
    agent_.say(raw(query::check) + raw(std::uint64_t{1}) + sized(key));
    return hear<std::uint8_t>() == 0;
  }

 private:
  enum class query : std::uint8_t { validate = 0, set = 1, get = 3, add = 4, check = 5 };

  template <class T>
  static std::string raw(T value) {
    return std::string(detail::as_text(detail::bytes_of_value(value)));
  }
  static std::string sized(const std::string& text) { return raw(std::uint64_t{text.size()}) + text; }

  template <class T>
  T hear() {
    const std::string bytes = agent_.hear(sizeof(T));
    return reader(std::as_bytes(std::span(bytes))).next<T>();
  }

  conversation agent_;
};

class through_torchrun final : public bootstrap {
 public:
  through_torchrun(int rank, int size, const std::string& host_and_port, const options& settings)
      : bootstrap(rank, size),
        store_(host_and_port),
        key_(configured_key(settings)),
        patience_(*settings.startup_timeout_s) {}

  blob pool(const blob& mine, condenser condense) override {
    const std::string folder = meet(mine);
    const std::string result = folder + "/all";
    if (!all_read_all() && rank() != 0) return await_result(folder, result);
    std::vector<blob> parts;
    parts.reserve(static_cast<std::size_t>(size()));
    for (int rank = 0; rank < size(); ++rank) parts.push_back(read(entry(folder, rank), rank));
    blob condensed = condense(parts);
    if (!all_read_all()) write(result, condensed);
    return condensed;
  }

  [[nodiscard]] bool is_private() const noexcept override { return false; }

 private:
  static std::string entry(const std::string& folder, int rank) { return fmt::format("{}/{}", folder, rank); }

  /// Returns the folder in which all have written.
  std::string meet(const blob& mine) {
    using namespace std::chrono_literals;
    const auto deadline = start_clock::now() + patience_;
    if (rank() == 0) store_.set(newest_folder, "/colane/" + to_hex(random_token()));
    std::string joined;
    for (auto pause = 1ms;; pause = std::min(2 * pause, 100ms)) {
      // Asked first: if rank 0 has gone on to the next round, this one is then seen to be complete.
      const std::string newest = store_.has(newest_folder) ? store_.get(newest_folder) : "";
      if (!joined.empty() && store_.add(joined, 0) >= size()) return joined;
      if (newest != joined && !store_.has(entry(newest, rank()))) {
        joined = newest;
        write(entry(joined, rank()), mine);
        store_.add(joined, 1);
        continue;
      }
      if (start_clock::now() >= deadline) throw never_arrived(absentees(joined), size(), torch_name);
      std::this_thread::sleep_for(pause);
    }
  }

  blob await_result(const std::string& folder, const std::string& name) {
    using namespace std::chrono_literals;
    read(entry(folder, 0), 0);  // with another key, no result would come
    const auto deadline = start_clock::now() + patience_;
    for (auto pause = 1ms; !store_.has(name); pause = std::min(2 * pause, 100ms)) {
      if (start_clock::now() >= deadline) throw error(errc::timed_out, "rank 0 stopped answering at " + torch_name, 0);
      std::this_thread::sleep_for(pause);
    }
    return read(name, 0);
  }

  void write(const std::string& name, const blob& mine) {
    const blob value = encode(sign(key_, encode(name, mine)), mine);
    store_.set(name, std::string(detail::as_text(value)));
  }

  blob read(const std::string& name, int from) {
    const std::string value = store_.get(name);
    token proof{};
    blob part;
    reader signed_part(std::as_bytes(std::span(value)));
    signed_part(proof, part);
    if (same_secret(proof, sign(key_, encode(name, part)))) return part;
    throw error(
        errc::refused,
        fmt::format("rank {} has another key than rank {}: give all the same COLANE_KEY, or key file", from, rank()),
        from);
  }

  std::vector<int> absentees(const std::string& folder) {
    if (folder.empty()) return {0};
    std::vector<int> absent;
    for (int rank = 0; rank < size(); ++rank) {
      if (!store_.has(entry(folder, rank))) absent.push_back(rank);
    }
    return absent;
  }

  torch_store store_;
  token key_;
  std::chrono::seconds patience_;
};

}  // namespace

std::unique_ptr<bootstrap> make_torch_bootstrap(int rank, int size, const std::string& host_and_port,
                                                const options& settings) {
  return std::make_unique<through_torchrun>(rank, size, host_and_port, settings);
}

}  // namespace colane::job
