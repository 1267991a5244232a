// A short form for sets such as "every eighth rank". A mesh's data-parallel group has a range for
// each member, so all its members' copies together would grow with the square of the job.
#pragma once

#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

// `count` ranges of `length` ranks, whose starts lie `stride` apart.
struct RankRun {
  Rank first = 0;
  Rank length = 0;
  Rank stride = 0;
  Rank count = 0;
  HANGSCOPE_ROW(first, length, stride, count)
  auto operator<=>(const RankRun&) const = default;
};

// Empty unless the runs are much shorter than the ranges.
std::vector<RankRun> RunsOf(const RankSet& ranks);

// Equal runs give sets that share their memory. Thread-safe. Throws Error for runs that do not
// ascend, and when the different sets in use would pass kRankLimit ranges in all.
RankSet ExpandRuns(const std::vector<RankRun>& runs);

}  // namespace hangscope
