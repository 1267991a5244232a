// Decides which of a launcher's descendants are ranks. Every one of them inherits the rank
// variables, so the variables alone would count wrappers and DataLoader workers too.
#pragma once

#include <vector>

#include "rank_agent/inspect/proc/process_tree.h"

namespace hangscope {

// All that have a claim, rivals too. Also marks the processes under a rank as its helpers. One that
// makes a world of its own there, to evaluate a checkpoint say, is both.
std::vector<pid_t> FindRanks(Descendants& processes);

// What it claims by its variables, with no time.
std::optional<Membership> InheritedMembership(const Descendant& process);
// The best that is known of one that FindRanks has given.
Membership MembershipOf(const Descendant& process);

// By the names of PyTorch's threads, so it needs no probe.
bool HasProcessGroup(pid_t pid);

}  // namespace hangscope
