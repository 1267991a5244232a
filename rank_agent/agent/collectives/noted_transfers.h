#pragma once

#include "rank_agent/agent/processes/probe_link.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

// Adds the probe's log of gloo's sends and recvs to the recorder's records, at their end.
void AddTransfers(const probe::TransferLog& log, const ProbeNotes& notes, RankCollectives& into);

}  // namespace hangscope
