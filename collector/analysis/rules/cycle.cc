// `cycle`: ranks wait for each other.
#include <algorithm>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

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

bool AllKeptOrder(const Facts& facts, const RankSet& ranks) {
  return std::ranges::all_of(
      ranks.ToVector(), [&](Rank rank) { return HabitOf(facts, rank).verdict == Habit::kKept; });
}

// Calls of different groups that all members have queued may run side by side, once the GPUs come
// to them.
bool MayOverlap(const Facts& facts, const Sink& sink) {
  const GroupSummary* group = facts.waits.all[sink.waits.front()].group;
  bool several_groups = false;
  for (const size_t index : sink.waits) {
    const Wait& wait = facts.waits.all[index];
    if (!wait.missing.empty() || !wait.may_be_queued) return false;
    several_groups |= wait.group != group;
  }
  return several_groups;
}

std::optional<Frame> PlaceOf(const Facts& facts, Rank rank) {
  const Entry first = *facts.FirstEntryOf(rank);
  const auto site = CallSite(facts, rank, first.group->group, first.Sequence(), first.call->p2p);
  return site ? site : facts[rank].place->line;
}

}  // namespace

std::vector<Claim> FindCycles(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  for (const Sink& sink : graph.Cycles()) {
    if (ResourceIn(facts, sink) != nullptr) continue;
    // An order that has worked in every step is no deadlock, however its calls are queued.
    const auto unreached = std::ranges::find_if(sink.waits, [&](size_t wait) {
      return facts.waits.all[wait].may_be_queued && facts.waits.all[wait].missing.empty();
    });
    if (unreached != sink.waits.end() && AllKeptOrder(facts, sink.ranks)) {
      claims.push_back(
          {.kind = Kind::kStalled, .state = JobState::kSlow, .cause = {{}, {*unreached}}});
      continue;
    }
    // Threads keep no order among themselves, and one that sleeps may yet make the missing call.
    const bool threaded = Overlap(sink.ranks, facts.joining_threads);
    const RankSet changed = threaded ? RankSet() : WhoChangedOrder(facts, sink.ranks);
    const bool tie = changed.empty();
    const bool may_overlap = MayOverlap(facts, sink);
    Claim claim{.kind = Kind::kCycle,
                .accused = tie ? sink.ranks : changed,
                .cause = tie ? sink : Sink{changed},
                .answers = {{Check::kBrokeOrder, YesOrUnknown(!tie && !may_overlap)}}};
    const Rank first = claim.accused.First();
    claim.detail = CycleDetail{graph.CycleThrough(first), tie ? Habit() : HabitOf(facts, first)};
    if (!tie) claim.where = PlaceOf(facts, first);
    // Operations that were only posted, or are only queued, may still be joined in time.
    claim.certain =
        std::ranges::none_of(sink.waits,
                             [&](size_t wait) { return facts.waits.all[wait].missing.empty(); }) &&
        (!tie || Within(sink.ranks, facts.communicating.yes));
    const bool moves = Overlap(sink.ranks, facts.transferring);
    // Calls on several streams may be queued in any order, behind long work.
    const bool may_be_queued = tie && std::ranges::any_of(sink.waits, [&](size_t wait) {
                                 return facts.waits.all[wait].may_be_queued;
                               });
    if ((moves || may_be_queued) && !claim.certain) claim.state = JobState::kSlow;
    claim.dead_end =
        claim.certain || !(threaded || may_overlap || Overlap(sink.ranks, facts.working.yes));
    claims.push_back(std::move(claim));
  }
  return claims;
}

}  // namespace hangscope
