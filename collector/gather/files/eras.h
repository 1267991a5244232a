// Groups saved files by the times that they hold, the first step in telling runs apart. A file's
// own dates are of no use, since copying changes them.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/profile/interval.h"

namespace hangscope {

// No clock is further off than a wrong time zone can make it, unless it was never set.
inline constexpr int64_t kMostSkewNs = int64_t{27} * 3600 * 1'000'000'000;

// Files whose times overlap, directly or through others. Two eras are two runs, or the hosts of one
// whose clocks differ, or a rank that got stuck and the peers that went on.
struct Era {
  Interval span;
  std::vector<size_t> files;  // indices of the spans
};

// The newest first. A span that is not on a wall clock is in none.
std::vector<Era> ErasOf(const std::vector<Interval>& spans, int64_t slack_ns);

// "3 days"
std::string DescribeGap(int64_t gap_ns);

}  // namespace hangscope
