// The rules, in a file each. A rule reads facts and the graph, and knows no other rule, no limit of
// time and no words. docs/architecture.md shows how to add one.
#pragma once

#include <vector>

#include "collector/analysis/rules/claim.h"

namespace hangscope {

using Rule = std::vector<Claim>(const Facts& facts, const WaitGraph& graph);

Rule FindMismatches, FindExits, FindStopped, FindSilent, FindAbsent, FindCycles, FindStalls,
    FindStragglers, FindRaised, FindFaultyDevices, FindGroupOrders, FindHeldResources,
    FindStuckRequests, FindLoggedCauses, FindSlowdowns, FindHeavyStages, FindUnevenWork;

inline constexpr Rule* kRules[] = {
    FindMismatches,  FindExits,         FindStopped,       FindSilent,       FindAbsent,
    FindCycles,      FindStalls,        FindStragglers,    FindRaised,       FindFaultyDevices,
    FindGroupOrders, FindHeldResources, FindStuckRequests, FindLoggedCauses, FindSlowdowns,
    FindHeavyStages, FindUnevenWork};

// `ranks`, by the line of the user's code that they are on.
inline std::map<std::optional<Frame>, RankSet> ByPlace(const Facts& facts, const RankSet& ranks) {
  std::map<std::optional<Frame>, RankSet> alike;
  for (const Rank rank : ranks.ToVector()) alike[facts[rank].place->line].Add(rank);
  return alike;
}

// Notes where the accused left the others. If that is inside a library, it becomes their place.
inline void PointAt(std::optional<Branching> branching, Claim& claim) {
  if (branching && branching->in_library && claim.where) claim.where = branching->odd.Place();
  claim.branching = std::move(branching);
}

// The first wait of the sink that is for a lock, a key or a socket; null if none is.
inline const Awaited* ResourceIn(const Facts& facts, const Sink& sink) {
  for (const size_t wait : sink.waits) {
    if (const Awaited* awaited = facts.waits.all[wait].awaited) return awaited;
  }
  return nullptr;
}

// Less is not worth anybody's attention.
inline constexpr double kLeastPrice = 0.1;

// Whether one share of work exceeds another by more than chance gives in weeks of watching. Their
// errors add up, since ranks that take turns are sampled at the same moments.
inline bool BeyondNoise(double excess, double noise, double others_noise) {
  return excess >= 3.5 * (noise + others_noise);
}

// Two ways to find a straggler among ranks that send and receive.
std::optional<StragglerDetail> FindSlowReplica(const Facts& facts);
std::optional<StragglerDetail> FindLeastIdle(const Facts& facts);

inline std::optional<Frame> PlaceOf(const LineShare& found) {
  return found.line.function.empty() ? std::nullopt : std::optional(found.line);
}

// Makes that the place where a straggler loses its time.
inline void PointAt(const LostTime& lost, Claim& straggler) {
  straggler.where = lost.frame;
  std::get<StragglerDetail>(straggler.detail).lost = lost;
}

}  // namespace hangscope
