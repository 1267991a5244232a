// `exited`, before the exit: a rank has raised, and its clean-up waits for ranks that wait for it.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {

// A healthy rank may handle an exception by waiting for its peers, so this needs a deadlock too.
std::vector<Claim> FindRaised(const Facts& facts, const WaitGraph& graph) {
  RankSet raising;
  for (const auto& [rank, raised] : facts.raised) raising.Add(rank);
  if (raising.empty()) return {};
  Sink cause{raising & graph.Roots()};
  // One that has company in its call, of ranks that have not raised, is where it should be.
  const auto accuse_if_few = [&](const RankSet& in_one_call, const RankSet& all) {
    if (Within(in_one_call, raising) && 2 * in_one_call.size() <= all.size())
      cause.ranks |= in_one_call;
  };
  for (const Sink& cycle : graph.Cycles()) {
    const auto only_queued = [&](size_t wait) { return facts.waits.all[wait].missing.empty(); };
    if (std::ranges::any_of(cycle.waits, only_queued)) continue;
    for (const size_t wait : cycle.waits)
      accuse_if_few(facts.waits.all[wait].waiters & cycle.ranks, cycle.ranks);
  }
  for (const Disagreement& found : FindDisagreements(*facts.summary)) {
    if (!found.row.Active()) continue;
    for (const Disagreement::Side& side : found.sides) accuse_if_few(side.ranks, found.row.entered);
  }
  if (cause.ranks.empty()) return {};
  for (const Rank rank : cause.ranks.ToVector())
    std::ranges::copy(facts.waits.of_rank[rank], std::back_inserter(cause.waits));
  std::ranges::sort(cause.waits);
  cause.waits.erase(std::ranges::unique(cause.waits).begin(), cause.waits.end());
  return {{.kind = Kind::kExited,
           .state = JobState::kFailed,
           .accused = cause.ranks,
           .cause = cause,
           .answers = {{Check::kFirst, Truth::kYes}, {Check::kUnrequested, Truth::kYes}},
           .where = facts.raised.at(cause.ranks.First()).at,
           .detail = RaisedDetail(),
           .certain = true,
           .dead_end = true}};
}

}  // namespace hangscope
