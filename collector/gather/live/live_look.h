// Turns a running job's answers into a look.
#pragma once

#include "collector/gather/live/live_job.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// Brings the worlds of `snapshot` up to date, and the numbers in its earlier looks. Throws Error.
// Only once nothing can fail does it take what it needs from the last look.
Look LookAt(LiveJob& job, const LookQuery& query, Snapshot& snapshot);

// Of the ranks that seem parked. Samples can all fall in the waits of a job that does little else.
RankSet WokenFromTheirWait(const Look& before, const Look& after);

}  // namespace hangscope
