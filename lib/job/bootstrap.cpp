#include <colane/job/bootstrap.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <optional>

namespace colane::job {
namespace {

class solitary final : public bootstrap {
 public:
  solitary() noexcept : bootstrap(0, 1) {}
  std::vector<blob> allgather(const blob& mine) override { return {mine}; }
  [[nodiscard]] bool is_private() const noexcept override { return true; }
};

/// Goes through `options::allgather`, which wants the same size from everybody.
class through_caller final : public bootstrap {
 public:
  explicit through_caller(const options& settings)
      : bootstrap(settings.rank, settings.size), gather_(settings.allgather) {}

  std::vector<blob> allgather(const blob& mine) override {
    const auto length = [](const blob& part) { return reader(part).next<std::uint32_t>(); };
    blob padded = encode(mine);
    const std::vector<blob> lengths = gather_evenly(encode(length(padded)));
    padded.resize(sizeof(std::uint32_t) + length(std::ranges::max(lengths, {}, length)));
    std::vector<blob> parts = gather_evenly(padded);
    for (blob& part : parts) part = reader(part).next<blob>();
    return parts;
  }

  [[nodiscard]] bool is_private() const noexcept override { return true; }

 private:
  [[nodiscard]] std::vector<blob> gather_evenly(const blob& mine) const {
    blob all(mine.size() * static_cast<std::size_t>(size()));
    gather_(mine, all);
    std::vector<blob> parts;
    for (auto at = all.begin(); at != all.end(); at += std::ssize(mine)) parts.emplace_back(at, at + std::ssize(mine));
    if (parts[static_cast<std::size_t>(rank())] != mine) {
      throw error(errc::invalid_argument,
                  fmt::format("options.allgather did not put rank {}'s bytes in place {}", rank(), rank()));
    }
    return parts;
  }

  decltype(options::allgather) gather_;
};

/// The variables by which a launcher shows itself.
struct launcher {
  const char* name;
  const char* rank;
  const char* size;  ///< Null if only its protocol tells.
};

// Launchers nest, so the innermost come first. Slurm gives a batch script a rank too, but only a step has a size.
constexpr std::array<launcher, 6> launchers{{
    {"torchrun", "RANK", "WORLD_SIZE"},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE"},
    {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"a PMIx launcher", "PMIX_RANK", nullptr},
    {"a PMI launcher", "PMI_ID", nullptr},
}};

std::optional<int> number_in(const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  const char* const end = text + std::string_view(text).size();
  int value = 0;
  const auto parsed = std::from_chars(text, end, value);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional(value) : std::nullopt;
}

void check_place(int rank, int size, const char* rank_name, const char* size_name) {
  if (rank >= 0 && rank < size) return;
  throw error(errc::invalid_argument,
              fmt::format("{} is {}, but must be below {}, which is {}", rank_name, rank, size_name, size));
}

std::unique_ptr<bootstrap> meet(int rank, int size, const options& settings, const std::string& started_by) {
  if (size == 1) return make_solitary_bootstrap();
  if (!settings.rendezvous->empty()) return make_rendezvous(rank, size, settings);
  throw error(errc::invalid_argument,
              fmt::format("{} makes this process {} of {}, but nothing says where they meet: set COLANE_RENDEZVOUS to "
                          "HOST:PORT or file:PATH",
                          started_by, rank, size));
}

std::unique_ptr<bootstrap> from_settings(const options& settings) {
  if (settings.size == 1 && settings.rank < 1) return make_solitary_bootstrap();
  if (settings.rank < 0 || settings.size < 0) {
    throw error(errc::invalid_argument,
                "a job of several processes needs both rank and size (COLANE_RANK and "
                "COLANE_SIZE); COLANE_RANKS is for threads");
  }
  check_place(settings.rank, settings.size, "COLANE_RANK", "COLANE_SIZE");
  if (settings.allgather) return std::make_unique<through_caller>(settings);
  return meet(settings.rank, settings.size, settings, "COLANE_SIZE");
}

std::unique_ptr<bootstrap> from_launcher(const options& settings) {
  for (const launcher& each : launchers) {
    const std::optional<int> rank = number_in(each.rank);
    if (!rank) continue;
    if (each.size == nullptr) {
      throw error(errc::invalid_argument,
                  fmt::format("{} started this process ({} is set) and gives no size: set COLANE_RANK, COLANE_SIZE and "
                              "COLANE_RENDEZVOUS",
                              each.name, each.rank));
    }
    const std::optional<int> size = number_in(each.size);
    if (!size) continue;
    check_place(*rank, *size, each.rank, each.size);
    return meet(*rank, *size, settings, each.name);
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<bootstrap> find_bootstrap(const options& settings) {
  if (settings.rank >= 0 || settings.size >= 0 || settings.allgather) return from_settings(settings);
  if (auto launched = from_launcher(settings)) return launched;
  return settings.rendezvous->empty() ? nullptr : from_settings(settings);
}

std::unique_ptr<bootstrap> make_solitary_bootstrap() { return std::make_unique<solitary>(); }

}  // namespace colane::job
