#include "schemas/dumps/group_members.h"

#include <algorithm>

namespace hangscope {
namespace {

std::vector<RankSet::Range> RunsIn(const std::vector<Rank>& ranks) {
  std::vector<RankSet::Range> runs;
  for (const Rank rank : ranks) {
    if (runs.empty() || int64_t{runs.back().last} + 1 != rank) runs.push_back({rank, rank});
    runs.back().last = rank;
  }
  return runs;
}

}  // namespace

GroupMembers::GroupMembers(const std::vector<Rank>& ranks) : GroupMembers(RunsIn(ranks)) {}

GroupMembers::GroupMembers(const std::vector<RankSet::Range>& runs) {
  std::vector<RankSet::Range> ascending = runs;
  std::ranges::sort(ascending);
  for (const auto& [first, last] : ascending) set_.AddRange(first, last);
  set_ = set_.Shared();
  std::vector<Run> placed;
  placed.reserve(runs.size());
  for (int64_t end = 0; const auto& [first, last] : runs)
    placed.push_back({last, end += last - first + 1});
  runs_ = std::make_shared<const std::vector<Run>>(std::move(placed));
}

std::optional<Rank> GroupMembers::At(int64_t position) const {
  if (position < 0 || position >= Count()) return std::nullopt;
  const auto run = std::ranges::upper_bound(*runs_, position, {}, &Run::end);
  return static_cast<Rank>(run->last - (run->end - 1 - position));
}

}  // namespace hangscope
