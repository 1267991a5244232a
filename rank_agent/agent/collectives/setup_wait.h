// Whether a rank is in a call that makes, starts or destroys a group, which leaves no record.
#pragma once

#include "rank_agent/agent/processes/local_rank.h"

namespace hangscope {

// The probe notes most such calls. The lazy start of a communicator happens inside an ordinary
// collective, and shows only in the stack.
Setup SetupOf(const LocalRank& rank, const ProbeNotes& notes);

}  // namespace hangscope
