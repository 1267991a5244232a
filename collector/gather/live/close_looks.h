// Chooses the few ranks of which a finding needs more than a look gives, and asks them.
#pragma once

#include "collector/analysis/verdict/verdict.h"
#include "collector/gather/live/live_job.h"

namespace hangscope {

// Each takes the verdict of `snapshot`, which is then out of date if it returns true. They go only
// by waits that have lasted `least_seconds`, and throw Error.
bool AddCloseUps(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot);
bool AddHolders(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot);

std::vector<RankDetails> FetchDetails(LiveJob& job, const Verdict& verdict, bool variables);

}  // namespace hangscope
