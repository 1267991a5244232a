// Chooses the few ranks of which a finding needs more than a look gives, and asks them.
#pragma once

#include "collector/analysis/verdict/verdict.h"
#include "collector/gather/live/live_job.h"

namespace hangscope {

// Details are large, so few ranks are asked.
inline constexpr size_t kMostCulpritsAsked = 4;
// Up to this many ranks give their records with every look, and as many of a larger job's do for a
// report.
inline constexpr Rank kMostInFull = 64;

// Each takes the verdict of `snapshot`, which is then out of date if it returns true, and throws
// Error. The first two go only by waits that have lasted `least_seconds`.
bool FetchCloseUps(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot);
bool FetchHolders(LiveJob& job, const Verdict& verdict, double least_seconds, Snapshot& snapshot);
bool FetchKnocks(LiveJob& job, const Verdict& verdict, Snapshot& snapshot);
bool FetchCallSites(LiveJob& job, const Verdict& verdict, Snapshot& snapshot);
bool FetchDevicesAndCounts(LiveJob& job, const Verdict& verdict, bool every_device,
                           Snapshot& snapshot);

RankSet WhoseDevicesToShow(const Verdict& verdict);
RankSet NearestToTheCause(const Verdict& verdict);
RankSet WorthAProfile(const Verdict& verdict);

std::vector<RankDetails> FetchDetails(LiveJob& job, const Verdict& verdict, bool variables);

}  // namespace hangscope
