// The rules, in a file each. A rule reads facts and the graph, and knows no other rule, no limit of
// time and no words. docs/architecture.md shows how to add one.
#pragma once

#include <vector>

#include "collector/analysis/rules/claim.h"

namespace hangscope {

using Rule = std::vector<Claim>(const Facts& facts, const WaitGraph& graph);

Rule FindMismatches, FindExits, FindStopped, FindSilent, FindAbsent, FindCycles, FindStalls,
    FindStragglers, FindRaised, FindFaultyDevices;

inline constexpr Rule* kRules[] = {FindMismatches, FindExits,        FindStopped, FindSilent,
                                   FindAbsent,     FindCycles,       FindStalls,  FindStragglers,
                                   FindRaised,     FindFaultyDevices};

// `ranks`, by the line of the user's code that they are on.
inline std::map<std::optional<Frame>, RankSet> ByPlace(const Facts& facts, const RankSet& ranks) {
  std::map<std::optional<Frame>, RankSet> alike;
  for (const Rank rank : ranks.ToVector()) alike[facts[rank].place->line].Add(rank);
  return alike;
}

// A straggler among ranks that only send and receive.
std::optional<StragglerDetail> FindSlowStage(const Facts& facts);

// Makes that the place where a straggler loses its time.
inline void PointAt(const LostTime& lost, Claim& straggler) {
  straggler.where = lost.frame;
  std::get<StragglerDetail>(straggler.detail).lost = lost;
}

}  // namespace hangscope
