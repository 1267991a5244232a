// `cycle`, through a lock, a key or a socket: its holder waits for those that wait for it. That
// is never a dead end, since a timer or a child that we do not see may yet release it.
#include <algorithm>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

// Another thread or a helper may have the lock, and yet release it.
bool MainThreadHolds(const Facts& facts, const Awaited& lock, Rank rank) {
  const CloseUp* its = facts.CloseUpOf(rank);
  return lock.holders.size() == 1 && lock.holding->name.empty() && its != nullptr &&
         !its->has_own_threads;
}

Claim ClaimOf(const Facts& facts, const Sink& sink, const Awaited& first) {
  RankSet holders;
  RankSet waiters;
  bool all_locks = true;
  for (const size_t index : sink.waits) {
    const Wait& wait = facts.waits.all[index];
    if (wait.awaited == nullptr) continue;
    holders |= wait.missing & sink.ranks;
    waiters |= wait.waiters;
    all_locks &= wait.awaited->resource.IsLock();
  }
  const RankSet of_first = first.holders & holders;
  const Rank holder = (of_first.empty() ? holders : of_first).First();
  // A rank may rightly keep a lock all through the job. Then others are in its call too, or that is
  // its usual one and the lock is older, and it is those who want the lock that have strayed.
  const Habit habit = HabitOf(facts, holder);
  const int64_t last_ns = facts[holder].row == nullptr ? 0 : LastFinishedNs(facts, facts[holder]);
  const bool just_taken =
      first.holding != nullptr && last_ns != 0 && first.holding->created_ns > last_ns;
  const bool alone = sink.ranks == (holders | waiters) && !Overlap(holders, waiters) &&
                     (just_taken || habit.Broken() ||
                      (habit.verdict == Habit::kUnknown && waiters.size() > holders.size()));
  const bool works = Overlap(holders, facts.working.yes);
  const bool convicted = all_locks && alone && !works && MainThreadHolds(facts, first, holder);
  const CloseUp* close_up = facts.CloseUpOf(holder);
  const bool setter = first.resource.kind == Resource::kStoreKey && first.habitual &&
                      (close_up == nullptr || !close_up->has_own_threads);
  const RankSet accused = (all_locks && alone) || setter ? holders : holders | waiters;
  return {.kind = Kind::kCycle,
          .state = works ? JobState::kSlow : JobState::kHung,
          .accused = accused,
          .cause = {accused},
          .answers = {{Check::kBrokeOrder, YesOrUnknown(convicted)}},
          .where = accused == holders ? facts[holder].place->line : std::nullopt,
          .detail = ResourceDetail{&first, facts.waits.of_rank[holder].front()}};
}

}  // namespace

std::vector<Claim> FindHeldResources(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  for (const Sink& sink : graph.Cycles()) {
    const Awaited* first = ResourceIn(facts, sink);
    if (first == nullptr) continue;
    Claim& claim = claims.emplace_back(ClaimOf(facts, sink, *first));
    if (claim.accused == sink.ranks) claim.cause = sink;
  }
  return claims;
}

}  // namespace hangscope
