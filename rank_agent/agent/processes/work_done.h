// How much CPU, I/O and memory a rank uses. Any thread may call these.
#pragma once

#include <vector>

#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

Activity MeasureActivity(const LocalRank& rank, const std::vector<pid_t>& python_threads);
// The first look counts from the process's start.
Usage UsageSinceLastLook(const ProcessInfo& rank);

}  // namespace hangscope
