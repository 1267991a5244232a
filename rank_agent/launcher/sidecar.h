// `hangscope --beside PID`, which hangscope_start runs: the launcher's services, for one process
// that is running already. rank_agent/ipc/sidecar_line.h says how the two talk.
#pragma once

#include <sys/types.h>

#include <optional>

#include "rank_agent/launcher/services.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct BesideOptions {
  pid_t pid = 0;
  std::optional<Rank> rank;
  std::optional<Rank> world_size;
};

// Leaves a child to do the work, and returns the exit status: kExitCannotRun for bad options.
int StayBeside(const BesideOptions& process, LaunchOptions options);

}  // namespace hangscope
