// The job's processes that are no ranks, and that a rank may wait for or work for: a driver, a
// server's front, an actor without a group.
#pragma once

#include "rank_agent/agent/processes/local_rank.h"
#include "rank_agent/inspect/proc/process_tree.h"

namespace hangscope {

using Probes = std::map<pid_t, std::shared_ptr<ProbeLink>>;

// Gives a rank or a part its title, and its place in a Ray job.
void Name(const Descendants& processes, LocalRank& process);

// Brings `parts` up to a scan. A Ray cluster's node is among them, only to show that it is watched.
void UpdateParts(const Descendants& processes, const std::map<Slot, LocalRank>& ranks,
                 const Probes& probes, int64_t now_ns, std::map<Slot, LocalRank>& parts);

}  // namespace hangscope
