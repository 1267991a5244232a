// Takes a profile of a live job, and draws the conclusion.
#pragma once

#include "collector/gather/live/live_job.h"
#include "collector/report/profile_report.h"

namespace hangscope {

// `query` needs no start. `on_progress` gets how much of the window is over, and how many ranks
// have answered. The report lacks what concerns the trace. Throws Error.
ProfileReport TakeProfile(LiveJob& job, ProfileQuery query, ClusterProfile& profile,
                          const std::function<void(double, size_t)>& on_progress);

// The same for profiles that have all been added.
ProfileReport Conclude(ClusterProfile& profile, const Worlds& worlds = {});

}  // namespace hangscope
