// `absent`, `never_joined` and `busy`: others wait for a living rank that has not come.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {

std::vector<Claim> FindAbsent(const Facts& facts, const WaitGraph& graph) {
  RankSet roots = facts.Present(graph.Roots());
  // In a log, one that never came may have timed out elsewhere.
  for (const Failure& failure : facts.failures) {
    if (facts.log == nullptr || !failure.own.empty()) roots = roots - failure.ended;
  }
  // Long work looks like a wait, on the GPU or in a thread whose stack was not read.
  const RankSet busy = roots & (facts.working.yes | (facts.recorded ? facts.on_gpu : RankSet()) |
                                facts.Where(roots & facts.spinning, [](const RankFacts& its) {
                                  return its.stack == nullptr;
                                }));
  const RankSet joining = facts.Where(roots, [&](const RankFacts& its) {
    const auto rank = facts.NumberOf(its);
    return std::ranges::any_of(graph.WaitsFor(rank), [&](size_t index) {
      const Wait& wait = facts.waits.all[index];
      return wait.Joins() || (!wait.Unrecorded() && !facts.joined.Contains(rank));
    });
  });
  const RankSet clear = (roots & facts.communicating.no) - facts.stale;

  std::vector<Claim> claims;
  const auto add = [&](Kind kind, const RankSet& ranks) {
    if (ranks.empty()) return;
    const auto blocked_for_good = [&](const auto& close_up) {
      return ranks.Contains(close_up.first) && close_up.second.blocked_for_good;
    };
    claims.push_back({.kind = kind,
                      .state = kind == Kind::kBusy ? JobState::kSlow : JobState::kHung,
                      .accused = ranks,
                      .cause = {ranks},
                      .where = facts[ranks.First()].place->line,
                      .may_follow = !Within(ranks, clear),
                      .dead_end = std::ranges::any_of(facts.close_ups, blocked_for_good)});
    const Rank first = ranks.First();
    for (const size_t index : graph.WaitsFor(first)) {
      const RankSet peers = facts.waits.all[index].waiters - ranks;
      if (peers.empty() || claims.back().branching) continue;
      PointAt(FindBranching(first, facts[first].stack, peers.First(), facts[peers.First()].stack),
              claims.back());
    }
  };
  // Ranks of one world and kind, and at one place, share a claim.
  std::vector<RankSet> worlds = facts.EachWorld();
  worlds.push_back(facts.everyone - facts.all_ranks);
  for (const RankSet& world : worlds) {
    for (const auto& [line, ranks] : ByPlace(facts, clear & world)) {
      add(Kind::kBusy, ranks & busy);
      add(Kind::kNeverJoined, (ranks & joining) - busy);
      add(Kind::kAbsent, ranks - joining - busy);
    }
    add(Kind::kBusy, (busy & world) - clear);
    add(Kind::kAbsent, (roots & world) - clear - busy);
  }
  return claims;
}

}  // namespace hangscope
