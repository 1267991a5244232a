// Draws what our own agent recorded of a rank.
#pragma once

#include "collector/trace/write/arrows.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

void BeginRank(const RankProfile& profile, TraceWriter& writer);
// `start_ns` is the window's.
void DrawCollectives(const RankProfile& profile, const std::vector<Stay>& stays, int64_t start_ns,
                     Arrows& arrows, TraceWriter& writer);
// Its ranges, samples, counters and GPU work.
void DrawThreads(const RankProfile& profile, TraceWriter& writer);

// About how many bytes those take.
size_t DrawnSize(const RankProfile& profile, size_t stay_count);

}  // namespace hangscope
