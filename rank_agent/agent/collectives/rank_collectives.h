#pragma once

#include "rank_agent/agent/processes/local_rank.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// A rank's records from all of its recorders, oldest first. Throws Error.
RankCollectives ReadCollectives(const LocalRank& rank, bool call_sites, Instant deadline);

}  // namespace hangscope
