// What a process's environment and command line say about its being a rank.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct RankVariables {
  std::string_view rank;
  std::string_view world_size;
};

// The innermost launcher comes first: torchrun under srun sets RANK beside SLURM_PROCID.
inline constexpr std::array<RankVariables, 4> kRankVariables = {{
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
}};

struct RankClaim {
  Rank rank = 0;
  Rank world_size = 0;
  int32_t attempt = 0;  // how often torchrun has restarted its workers
  std::string_view variable;
  std::optional<Rank> local_rank;
  bool operator==(const RankClaim&) const = default;
};

std::optional<RankClaim> ClaimOf(const Environment& environment);

// Whether the command starts ranks, or merely wraps one, and so is not a rank itself.
bool IsWrapper(std::string_view executable, const std::vector<std::string>& command);
bool IsPython(std::string_view executable);
// The script or module that a Python command runs.
std::string_view PythonTarget(const std::vector<std::string>& command);
// Whether this word of a command line names torchrun, as a program or as a module.
bool IsTorchrun(std::string_view word);

}  // namespace hangscope
