// The threads of a rank's child processes.
#pragma once

#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/close_up.h"

namespace hangscope {

// Appends them to the rank's own. With `links`, also who waits for whom within each helper. Returns
// where each one's main thread has been put.
std::map<pid_t, uint32_t> AddHelpers(const LocalRank& rank, const StacksQuery& query,
                                     std::vector<StackGroup>& groups,
                                     std::vector<Link>* links = nullptr);

}  // namespace hangscope
