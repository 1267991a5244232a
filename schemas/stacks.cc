#include "schemas/stacks.h"

#include <algorithm>

namespace hangscope {

void StackMerger::Add(const RankSet& ranks, Stack frames) {
  if (!ranks.empty()) ranks_by_stack_[std::move(frames)] |= ranks;
}

std::vector<StackGroup> StackMerger::Groups() const {
  std::vector<StackGroup> groups;
  groups.reserve(ranks_by_stack_.size());
  for (const auto& [frames, ranks] : ranks_by_stack_) groups.push_back({ranks, frames});
  std::ranges::sort(groups, {}, [](const StackGroup& group) {
    return std::pair(group.ranks.size(), group.ranks.First());
  });
  return groups;
}

}  // namespace hangscope
