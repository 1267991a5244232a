#include "schemas/base/rank_runs.h"

#include <map>
#include <mutex>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

int64_t CountRanges(const std::vector<RankRun>& runs) {
  int64_t ranges = 0;
  int64_t end = 0;
  for (const auto& [first, length, stride, count] : runs) {
    const bool ascends = first >= end && length > 0 && count > 0 && stride >= length;
    end = int64_t{first} + int64_t{stride} * (int64_t{count} - 1) + length;
    if (!ascends || end > kRankLimit)
      throw Error("malformed message: a group's members do not ascend");
    ranges += count;
  }
  return ranges;
}

}  // namespace

std::vector<RankRun> RunsOf(const RankSet& ranks) {
  constexpr size_t kLeastGain = 16;
  std::vector<RankRun> runs;
  for (const auto& [first, last] : ranks.Ranges()) {
    const Rank length = last - first + 1;
    RankRun* run = runs.empty() || runs.back().length != length ? nullptr : &runs.back();
    if (run != nullptr && run->count == 1) run->stride = first - run->first;
    if (run != nullptr && first == run->first + run->stride * run->count) {
      ++run->count;
    } else {
      runs.push_back({first, length, length, 1});
    }
  }
  if (kLeastGain * runs.size() > ranks.Ranges().size()) runs.clear();
  return runs;
}

RankSet ExpandRuns(const std::vector<RankRun>& runs) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::vector<RankRun>, RankSet>;
  static int64_t known_ranges = 0;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(runs); found != known.end()) return found->second;

  const int64_t ranges = CountRanges(runs);
  if (known_ranges + ranges > kRankLimit) {
    std::erase_if(known, [](const auto& entry) { return !entry.second.HasSharers(); });
    known_ranges = 0;
    for (const auto& entry : known) known_ranges += CountRanges(entry.first);
  }
  if (known_ranges + ranges > kRankLimit)
    throw Error("its groups have over {} ranges of members in all", kRankLimit);
  RankSet ranks;
  for (const auto& [first, length, stride, count] : runs) {
    for (Rank i = 0; i < count; ++i)
      ranks.AddRange(first + i * stride, first + i * stride + length - 1);
  }
  known_ranges += ranges;
  return known[runs] = ranks.Shared();
}

}  // namespace hangscope
