// `exited`, before the exit: a rank has raised, and its clean-up waits for ranks that wait for it.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {

// A healthy rank may handle an exception by waiting for its peers, so this needs a deadlock too.
std::vector<Claim> FindRaised(const Facts& facts, const WaitGraph& graph) {
  const RankSet raising =
      facts.Where(facts.world, [](const RankFacts& its) { return its.raising; });
  if (raising.empty()) return {};
  Sink cause{raising & graph.Roots()};
  const auto accuse_if_few = [&](const RankSet& members) {
    const RankSet few = members & raising;
    if (2 * few.size() <= members.size()) cause.ranks |= few;
  };
  for (const Sink& cycle : graph.Cycles()) accuse_if_few(cycle.ranks);
  for (const Disagreement& found : FindDisagreements(facts.groups)) {
    if (found.row->Active()) accuse_if_few(found.row->entered - found.row->finished);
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
           .where = facts[cause.ranks.First()].raised_at,
           .detail = RaisedDetail(),
           .certain = true,
           .dead_end = true}};
}

}  // namespace hangscope
