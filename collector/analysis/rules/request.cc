// `absent`, `busy` and `cycle`, where only requests wait: for a driver, a server's front, or a
// worker that owes an answer. Those may rightly be silent for any length of time, so silence proves
// nothing.
#include <algorithm>
#include <functional>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

// What the waits behind a cause amount to.
struct Demand {
  Demand(const Facts& facts, const WaitGraph& graph, const Sink& cause) {
    const Trail trail = graph.Trace(cause);
    for (const auto* waits : {&trail.nearest, &trail.further}) {
      for (const size_t index : *waits) {
        const Wait& wait = facts.waits.all[index];
        if (wait.type == Wait::kRequest && wait.need == Wait::kHoldsUp) holding_up |= wait.waiters;
        if (wait.type == Wait::kRequest && wait.awaited == nullptr) without_task |= wait.waiters;
      }
    }
    for (const size_t index : trail.nearest) {
      const Wait& wait = facts.waits.all[index];
      // Whoever else could answer is waiting too.
      const bool only_these = !wait.guessed && (wait.need != Wait::kMayBeIdle ||
                                                Within(wait.missing, cause.ranks | trail.waiting));
      exact |= only_these;
      asks |= only_these && wait.need != Wait::kMayBeIdle;
      one_request |= !wait.guessed && !Overlap(wait.waiters, facts.woken);
    }
  }

  RankSet holding_up;    // ranks whose peers wait for them meanwhile
  RankSet without_task;  // actors, which can be at no fault
  bool exact = false;
  bool asks = false;
  bool one_request = false;  // a waiter has slept since the last look
};

// For a reply from a service that is no part of the job.
bool AwaitsService(const Facts& facts, Rank number, const CloseUp& close_up) {
  const auto& states = close_up.Last().states;
  return !states.empty() && states[0].target.kind == Resource::kSocket &&
         states[0].target.port != 0 && !states[0].target.accepted &&
         facts.communicating.no.Contains(number);
}

std::optional<Claim> ClaimOn(const Facts& facts, const WaitGraph& graph, const RankSet& ranks) {
  const Demand demand(facts, graph, {ranks});
  const auto all = [&](const auto& test) {
    return std::ranges::all_of(facts.close_ups, [&](const auto& one) {
      return !ranks.Contains(one.first) || test(one.first, one.second);
    });
  };
  const bool seen = facts.CloseUpOf(ranks.First()) != nullptr;
  // On a crowded host one that computes may get too little of a core to count.
  const bool runs = seen && !all([](Rank, const CloseUp& its) {
                      return its.Last().states.empty() || its.Last().states[0].state != kRunning;
                    });
  const bool works = runs || Overlap(ranks, facts.working.yes | facts.on_gpu | facts.spinning);
  const bool asleep = seen && !works && !Overlap(ranks, facts.woken);
  const bool blocked = asleep && all([](Rank, const CloseUp& its) { return its.blocked_untimed; });
  const bool served =
      asleep && demand.asks && all(std::bind_front(AwaitsService, std::cref(facts)));
  const bool convicted = (blocked && demand.exact) || served;

  const RankSet at_ease =
      Within(ranks, facts.all_ranks) ? facts.WorldsOf(ranks) & facts.awaiting_work : RankSet();
  const bool strayed = seen && at_ease.size() >= ranks.size() && (blocked || demand.one_request);
  if (!convicted && !strayed && demand.holding_up.empty()) return std::nullopt;
  // One that only waits for a process at work is no suspect.
  const RankSet accused =
      convicted || strayed || works ? ranks : ranks | (demand.holding_up - demand.without_task);
  return Claim{.kind = works ? Kind::kBusy : Kind::kAbsent,
               .state = works ? JobState::kSlow : JobState::kHung,
               .accused = accused,
               .cause = {ranks},
               .answers = {{Check::kNeeded, YesOrUnknown(convicted)},
                           {Check::kWaitsForNobody, YesOrUnknown(convicted)}},
               .where = facts[ranks.First()].place->line,
               .detail = RequestDetail{ranks, at_ease},
               .may_follow = !convicted,
               .may_be_idle = !convicted && demand.holding_up.empty(),
               .dead_end = convicted && blocked};
}

// Nothing but the others can wake any of them.
bool IsSealed(const Facts& facts, const Sink& sink) {
  return std::ranges::all_of(sink.waits, [&](size_t index) {
    const Wait& wait = facts.waits.all[index];
    if (wait.type != Wait::kRequest) return true;
    const CloseUp* its = facts.CloseUpOf(wait.waiters.First());
    return wait.awaited != nullptr && !wait.guessed && !wait.missing.empty() && its != nullptr &&
           !its->has_own_threads && !Overlap(wait.waiters, facts.woken) &&
           !its->Last().states.empty() && !its->Last().states[0].timer_seconds &&
           its->Last().states[0].target.Is(wait.awaited->resource);
  });
}

}  // namespace

std::vector<Claim> FindStuckRequests(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  for (const auto& [line, ranks] : ByPlace(facts, graph.Asked() - facts.moving - facts.stopped)) {
    // Jobs that share a cluster may run the same script.
    for (RankSet left = ranks; !left.empty();) {
      const RankSet some = left & WholeJobs(facts.worlds, {left.First()});
      left = left - some;
      if (auto claim = ClaimOn(facts, graph, some)) claims.push_back(std::move(*claim));
    }
  }
  for (const Sink& sink : graph.RequestSinks()) {
    if (sink.ranks.empty()) continue;
    const bool holds_up = !Demand(facts, graph, sink).holding_up.empty();
    if (!holds_up && !IsSealed(facts, sink)) continue;
    claims.push_back({.kind = Kind::kCycle,
                      .accused = sink.ranks,
                      .cause = sink,
                      .detail = CycleDetail{graph.CycleThrough(sink.ranks.First())},
                      .may_be_idle = !holds_up});
  }
  return claims;
}

}  // namespace hangscope
