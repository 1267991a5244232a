// `cycle`: ranks wait for each other.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

Habit HabitOf(const Facts& facts, Rank rank) {
  const CollectiveRecord* first = facts.waits.first_record[rank];
  return first == nullptr ? Habit() : HabitOf(*facts[rank].records, *first);
}

// Those who broke the order of their earlier steps, if all the rest are known to have kept it.
RankSet WhoChangedOrder(const Facts& facts, const RankSet& ranks) {
  RankSet changed;
  bool new_calls = false;
  for (const Rank rank : ranks.ToVector()) {
    const Habit habit = HabitOf(facts, rank);
    if (habit.verdict == Habit::kUnknown) return {};
    if (habit.Broken()) changed.Add(rank);
    new_calls |= habit.verdict == Habit::kNewCall;
  }
  // A new call may be a new phase that the others should have begun too.
  if (changed == ranks || (new_calls && 2 * changed.size() >= ranks.size())) return {};
  return changed;
}

std::optional<Frame> PlaceOf(const Facts& facts, Rank rank) {
  const RankFacts& its = facts[rank];
  const CollectiveRecord& first = *facts.waits.first_record[rank];
  const auto site = CallSite(facts, rank, its.groups[first.group]->group, first.sequence,
                             its.records->calls[first.call].p2p);
  return site ? site : its.place->line;
}

}  // namespace

std::vector<Claim> FindCycles(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  for (const Sink& sink : graph.Cycles()) {
    const RankSet changed = WhoChangedOrder(facts, sink.ranks);
    const bool tie = changed.empty();
    Claim claim{.kind = Kind::kCycle,
                .accused = tie ? sink.ranks : changed,
                .cause = tie ? sink : Sink{changed},
                .answers = {{Check::kBrokeOrder, YesOrUnknown(!tie)}}};
    const Rank first = claim.accused.First();
    claim.detail = CycleDetail{graph.CycleThrough(first), tie ? Habit() : HabitOf(facts, first)};
    if (!tie) claim.where = PlaceOf(facts, first);
    // Operations that were only posted, or are only queued, may still be joined in time.
    claim.certain =
        std::ranges::none_of(sink.waits,
                             [&](size_t wait) { return facts.waits.all[wait].missing.empty(); }) &&
        (!tie || Within(sink.ranks, facts.communicating.yes));
    const bool moves = Overlap(sink.ranks, facts.transferring);
    if (moves && !claim.certain) claim.state = JobState::kSlow;
    claim.dead_end = claim.certain || !Overlap(sink.ranks, facts.working.yes);
    claims.push_back(std::move(claim));
  }
  return claims;
}

}  // namespace hangscope
