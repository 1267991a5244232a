// Decides which of a launcher's descendants are ranks. Every one of them inherits the rank
// variables, so the variables alone would count wrappers and DataLoader workers too.
#pragma once

#include <map>

#include "rank_agent/inspect/proc/process_tree.h"

namespace hangscope {

// Also marks the processes under a rank as its helpers.
std::map<Rank, pid_t> FindRanks(Descendants& processes);

// By the names of PyTorch's threads, so it needs no probe.
bool HasProcessGroup(pid_t pid);

}  // namespace hangscope
