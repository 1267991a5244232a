// Finds jobs that were started without us, for `attach`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rank_agent/inspect/proc/rank_claim.h"

namespace hangscope {

struct FoundWorld {
  std::string id;  // the same on all its hosts
  std::map<Rank, pid_t> ranks;
  Rank world_size = 0;
  bool numbered_by_us = false;  // no variable gives their ranks
};

// The worlds of one job. Looks at `pids` and their descendants or, with none, at this user's
// processes (for root, at all). Throws Error unless there is exactly one job.
std::vector<FoundWorld> FindJobToAttachTo(const std::vector<pid_t>& pids);

}  // namespace hangscope
