#include "schemas/base/rank_runs.h"

#include "schemas/base/error.h"

namespace hangscope {
namespace {

int64_t CountRanges(const std::vector<RankSet::Run>& runs) {
  int64_t ranges = 0;
  int64_t end = 0;
  for (const auto& [first, length, stride, count] : runs) {
    const bool ascends = first >= end && length > 0 && count > 0 && stride >= length;
    end = int64_t{first} + int64_t{stride} * (int64_t{count} - 1) + length;
    if (!ascends || end > kRankLimit) throw Error("malformed message: its ranks do not ascend");
    ranges += count;
  }
  return ranges;
}

RankSet SetOf(const std::vector<RankSet::Run>& runs) {
  RankSet ranks;
  for (const auto& [first, length, stride, count] : runs) {
    for (Rank i = 0; i < count; ++i)
      ranks.AddRange(first + i * stride, first + i * stride + length - 1);
  }
  return ranks;
}

}  // namespace

RankSet RunExpander::Expand(const std::vector<RankSet::Run>& runs) {
  constexpr int64_t kMostUnshared = 16;
  const int64_t ranges = CountRanges(runs);
  if (ranges <= kMostUnshared) return SetOf(runs);
  if (const auto found = large_.find(runs); found != large_.end()) return found->second;
  if (large_ranges_ + ranges > kRankLimit)
    throw Error("its sets have over {} ranges of ranks in all", kRankLimit);
  large_ranges_ += ranges;
  return large_[runs] = SetOf(runs).Shared();
}

}  // namespace hangscope
