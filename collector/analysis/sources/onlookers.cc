#include "collector/analysis/sources/onlookers.h"

#include <algorithm>

#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

RankSet PlainParts(const Worlds& worlds) {
  RankSet parts;
  for (const World& world : worlds) {
    if (world.role == Role::kProcess && worlds.size() > 1) parts.Add(world.first);
  }
  return parts;
}

}  // namespace

StacksAnswer WithoutOnlookers(StacksAnswer stacks, const Worlds& worlds) {
  const RankSet parts = PlainParts(worlds);
  RankSet onlookers;
  for (const StackGroup& group : stacks.groups) {
    if (Overlap(group.ranks, parts) && JoinsProcesses(group.frames))
      onlookers |= group.ranks & parts;
  }
  if (onlookers.empty()) return stacks;
  const RankSet shown = RankSet::FirstN(ProcessCount(worlds)) - onlookers;
  stacks.groups = GroupsOf(stacks.groups, shown);
  stacks.others = GroupsOf(stacks.others, shown);
  return stacks;
}

bool IsOnlooker(const RankProfile& profile, const Worlds& worlds) {
  return PlainParts(worlds).Contains(profile.rank) && JoinsProcesses(profile.frames);
}

}  // namespace hangscope
