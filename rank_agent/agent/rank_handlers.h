// The commands `handler` and `handlers`: functions inside a rank that the job, PyTorch or our own
// hooks have registered.
#pragma once

#include "rank_agent/agent/handlers.h"

namespace hangscope {

void CallRankHandler(const Work& work);
void ListRankHandlers(const Work& work);

// Nothing if the rank has no such handler. Throws Error, as for one that is not safe to call now.
std::optional<std::string> CallHandler(const LocalRank& rank, const std::string& name,
                                       const ProbeLink::Arguments& arguments, Instant deadline,
                                       size_t most_bytes);

}  // namespace hangscope
