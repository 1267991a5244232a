// Which of a process's threads waits for which, as far as Python's objects show it.
#pragma once

#include "rank_agent/inspect/process_stacks.h"
#include "schemas/payloads/close_up.h"

namespace hangscope {

// `groups` are what `process` has just read, and the links count in them. A process that was
// `forked` has the locks of threads that it has not.
std::vector<Link> LinkThreads(ProcessStacks& process, const std::vector<StackGroup>& groups,
                              bool forked);

}  // namespace hangscope
