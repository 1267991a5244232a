// The channel on which a Python thread waits to hear from another process.
#pragma once

#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {

// Refines the targets of `groups`, which `process` has just read. `ray_job` is its id, in hex.
void NameChannels(ProcessStacks& process, const std::string& ray_job,
                  std::vector<StackGroup>& groups);

}  // namespace hangscope
