// Two equal calls from different lines pair up without complaint, and the job hangs steps later.
// This follows a mismatch back, by call sites, to where the two ranks fell out of step.
#pragma once

#include <optional>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/evidence.h"

namespace hangscope {

// Nothing if they were in step until `sequence`, or if the records do not go back far enough.
std::optional<Divergence> FindDivergence(const Evidence& evidence, const ProcessGroup& group,
                                         int64_t sequence, Rank culprit, Rank peer);

}  // namespace hangscope
