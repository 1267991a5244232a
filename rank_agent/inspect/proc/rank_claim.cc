#include "rank_agent/inspect/proc/rank_claim.h"

#include <algorithm>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr std::string_view kWrappers[] = {"sh",
                                          "bash",
                                          "dash",
                                          "zsh",
                                          "ksh",
                                          "csh",
                                          "tcsh",
                                          "fish",
                                          "busybox",
                                          "time",
                                          "timeout",
                                          "tee",
                                          "xargs",
                                          "flock",
                                          "make",
                                          "sudo",
                                          "tini",
                                          "dumb-init",
                                          "uv",
                                          "poetry",
                                          "pixi",
                                          "conda",
                                          "mamba",
                                          "micromamba",
                                          "nsys",
                                          "nsys-launcher",
                                          "ncu",
                                          "strace",
                                          "perf",
                                          "gdb",
                                          "compute-sanitizer",
                                          "srun",
                                          "mpirun",
                                          "mpiexec",
                                          "mpiexec.hydra",
                                          "hydra_pmi_proxy",
                                          "orterun",
                                          "prterun",
                                          "accelerate",
                                          "accelerate.commands.launch",
                                          "deepspeed",
                                          "deepspeed.launcher.launch",
                                          "apptainer",
                                          "singularity",
                                          "starter",
                                          "enroot",
                                          "hangscope"};

bool IsListed(std::string_view word) {
  return std::ranges::count(kWrappers, BaseName(word)) > 0 || IsTorchrun(word);
}

std::optional<Rank> Number(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  const auto number = found == environment.end() ? std::nullopt : ParseInteger(Trim(found->second));
  if (!number || *number < 0 || *number >= kRankLimit) return std::nullopt;
  return static_cast<Rank>(*number);
}

}  // namespace

std::optional<RankClaim> ClaimOf(const Environment& environment) {
  for (const RankVariables& names : kRankVariables) {
    // A batch script and a shell have SLURM_PROCID too.
    if (names.rank == "SLURM_PROCID" && !Number(environment, names.world_size)) continue;
    if (const auto rank = Number(environment, names.rank)) {
      return RankClaim{*rank, Number(environment, names.world_size).value_or(0),
                       Number(environment, "TORCHELASTIC_RESTART_COUNT").value_or(0), names.rank,
                       Number(environment, "LOCAL_RANK")};
    }
  }
  return std::nullopt;
}

std::string_view PythonTarget(const std::vector<std::string>& command) {
  for (size_t i = 1; i < command.size(); ++i) {
    if (command[i] == "-c") break;
    if (command[i] == "-W" || command[i] == "-X") {
      ++i;
    } else if (!command[i].starts_with('-')) {
      return command[i];
    }
  }
  return {};
}

bool IsPython(std::string_view executable) {
  return BaseName(executable).starts_with("python");
}

bool IsTorchrun(std::string_view word) {
  return BaseName(word) == "torchrun" || word == "torch.distributed.run" ||
         word == "torch.distributed.launch";
}

bool IsWrapper(std::string_view executable, const std::vector<std::string>& command) {
  return IsListed(IsPython(executable) ? PythonTarget(command) : executable);
}

}  // namespace hangscope
