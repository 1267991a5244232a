// The encoded form of a set. A mesh's data-parallel group has a range for each member, so all its
// members' copies together would grow with the square of the job.
#pragma once

#include <map>
#include <vector>

#include "schemas/base/rank_set.h"

namespace hangscope {

// Makes sets from runs, so that equal large ones share their memory. Not thread-safe.
class RunExpander {
 public:
  // Throws Error for runs that do not ascend, and once the different large sets would pass
  // kRankLimit ranges in all.
  RankSet Expand(const std::vector<RankSet::Run>& runs);

 private:
  std::map<std::vector<RankSet::Run>, RankSet> large_;
  int64_t large_ranges_ = 0;
};

}  // namespace hangscope
