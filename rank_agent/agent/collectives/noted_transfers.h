#pragma once

#include <string_view>

#include "rank_agent/agent/processes/probe_link.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// Adds the probe's dump of gloo's sends and recvs to the recorder's records, at their end.
void AddTransfers(std::string_view dump, const ProbeNotes& notes, RankCollectives& into);

}  // namespace hangscope
