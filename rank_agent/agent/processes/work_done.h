// How much CPU, I/O and memory a rank uses. Any thread may call these.
#pragma once

#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

class ProcessStacks;

// `main` is what `process` has just given for its main thread.
Activity MeasureActivity(const LocalRank& rank, ProcessStacks& process, const StackGroup& main);
// The first look counts from the process's start.
Usage UsageSinceLastLook(const LocalRank& rank);

}  // namespace hangscope
