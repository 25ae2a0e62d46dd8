// Tells from the environment which launcher started this process.
#include <colane/base/text.hpp>
#include <colane/job/launchers/launchers.hpp>

#include <fmt/format.h>

#include <array>
#include <cstdlib>

namespace colane::job {
namespace {

bool is_set(const char* name) { return !variable(name).empty(); }

std::unique_ptr<bootstrap> meet_at(const std::string& place, int rank, int size, options settings) {
  settings.rendezvous = place;
  return make_rendezvous(rank, size, settings);
}

std::unique_ptr<bootstrap> by_torchrun(int rank, int size, const options& settings) {
  const std::string host = variable("MASTER_ADDR");
  const std::optional<int> port = detail::whole_number(variable("MASTER_PORT"));
  if (host.empty() || !port) return nullptr;
  const bool bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  const std::string place = fmt::format("{}:{}", bare_ipv6 ? "[" + host + "]" : host, *port);
  if (variable("TORCHELASTIC_USE_AGENT_STORE") == "True") return make_torch_bootstrap(rank, size, place, settings);
  return meet_at(place, rank, size, settings);
}

std::unique_ptr<bootstrap> by_pmix(int /*rank*/, int /*size*/, const options& settings) {
  return is_set("PMIX_RANK") ? make_pmix_bootstrap(settings) : nullptr;
}

std::unique_ptr<bootstrap> by_pmi(int rank, int size, const options& settings) {
  return is_set("PMI_FD") || is_set("PMI_PORT") ? make_pmi_bootstrap(settings) : by_pmix(rank, size, settings);
}

std::unique_ptr<bootstrap> by_slurm(int rank, int size, const options& settings) {
  if (auto way_in = by_pmix(rank, size, settings)) return way_in;
  if (variable("SLURM_STEP_NUM_NODES") != "1") return nullptr;
  return meet_at(fmt::format("unix:colane-slurm-{}.{}", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID")), rank,
                 size, settings);
}

struct launcher {
  const char* name;
  const char* rank;
  const char* size;  ///< Null if only its protocol tells.
  /// Null if the launcher offers no way to meet.
  std::unique_ptr<bootstrap> (*meet)(int rank, int size, const options& settings);
  const char* remedy;
};

// Launchers nest, so the innermost come first. Slurm gives a batch script a rank too, but only a step has a size.
constexpr std::array<launcher, 6> launchers{{
    {"torchrun", "RANK", "WORLD_SIZE", by_torchrun, "set MASTER_ADDR and MASTER_PORT"},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", by_pmix, "pass on its PMIX_* variables"},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE", by_pmi, "pass on its PMI_FD"},
    {"a PMI launcher", "PMI_ID", nullptr, by_pmi, "pass on its PMI_PORT"},
    {"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", by_slurm, "use srun --mpi=pmix or --mpi=pmi2"},
    {"a PMIx launcher", "PMIX_RANK", nullptr, by_pmix, "pass on its PMIX_* variables"},
}};

std::unique_ptr<bootstrap> from_launcher(const options& settings) {
  for (const launcher& each : launchers) {
    const std::optional<int> rank = detail::whole_number(variable(each.rank));
    if (!rank) continue;
    // A PMIx launcher that is not Slurm's own was started inside the step.
    if (each.meet == by_slurm && is_set("PMIX_RANK") && !variable("PMIX_NAMESPACE").starts_with("slurm")) continue;
    int size = 0;
    if (each.size != nullptr) {
      const std::optional<int> given = detail::whole_number(variable(each.size));
      if (!given) continue;
      size = *given;
      check_place(*rank, size, each.rank, each.size);
      if (size == 1) return make_solitary_bootstrap();
      if (!settings.rendezvous->empty()) return make_rendezvous(*rank, size, settings);
    }
    if (auto way_in = each.meet(*rank, size, settings)) return way_in;
    throw error(errc::invalid_argument,
                fmt::format("{} started this process ({} is {}), but nothing says where it meets the others: {}, or "
                            "set {}COLANE_RENDEZVOUS to HOST:PORT or file:PATH",
                            each.name, each.rank, *rank, each.remedy,
                            each.size == nullptr ? "COLANE_RANK, COLANE_SIZE, and " : ""));
  }
  return nullptr;
}

}  // namespace

std::string variable(const char* name) {
  const char* const text = std::getenv(name);
  return text == nullptr ? "" : text;
}

std::unique_ptr<bootstrap> find_bootstrap(const options& settings) {
  if (settings.rank >= 0 || settings.size >= 0 || settings.allgather) return bootstrap_from_settings(settings);
  if (auto launched = from_launcher(settings)) return launched;
  return settings.rendezvous->empty() ? nullptr : bootstrap_from_settings(settings);
}

std::string describe_launchers() {
  std::string pmix;
  try {
    pmix = pmix_version();
  } catch (const error& why) {
    pmix = fmt::format("off: {}", why.text());
  }
  return fmt::format(
      "PMIx (Open MPI's mpirun, srun --mpi=pmix): {}\n"
      "PMI (MPICH's mpiexec, srun --mpi=pmi2): built in\n"
      "torchrun --no-python: built in",
      pmix);
}

}  // namespace colane::job
