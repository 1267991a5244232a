// What samples of the stacks say about ranks that come late.
#include <algorithm>

#include "collector/analysis/sources/sources.h"
#include "collector/analysis/sources/spot_shares.h"

namespace hangscope {
namespace {

// One that evaluates or saves for the others is meant to be late.
bool IsOnABreak(const Facts& facts, Rank rank, const Lateness& late) {
  return facts.glimpses.contains(rank) &&
         2 * ShareOfBreaks(facts.glimpses.at(rank).spots) > late.share;
}

// Records look the same where a job needs a result only a step later, and so nobody waits for it.
bool CostsNothing(const Facts& facts, Rank rank, const Lateness& late) {
  constexpr double kLeastExpectedSamples = 10;
  bool sampled = false;
  for (const auto& [peer, glimpse] : facts.glimpses) {
    if (peer == rank || !late.peers.Contains(peer)) continue;
    if (4 * ShareIn(glimpse.spots, Spot::kWaiting) >= late.share) return false;
    sampled |= glimpse.samples * late.share >= kLeastExpectedSamples;
  }
  return sampled && !facts.UsesGpus();
}

// For another that is as late, through a store, a file or a lock, none of which leaves a record.
bool MayWaitFor(const Facts& facts, Rank rank, Rank other) {
  const Lateness& late = facts.late.at(rank);
  if (facts.late.at(other).mean_seconds < 0.75 * late.mean_seconds) return false;
  SpotShares blocked = facts.glimpses.at(rank).spots;
  std::erase_if(blocked, [](const auto& one) { return one.first.state != Spot::kBlocked; });
  const SpotShares& others = facts.glimpses.at(other).spots;
  AddShares(others, -1, blocked);
  const LineShare excess = GreatestFunction(blocked);
  return 2 * excess.share > late.share && 4 * ShareOfFunction(others, excess.line) < excess.share;
}

}  // namespace

void ExplainLateness(Facts& facts) {
  // Each is compared with every other.
  constexpr size_t kMostCompared = 64;
  std::vector<Rank> compared;
  for (auto& [rank, late] : facts.late) {
    late.harmless = IsOnABreak(facts, rank, late) || CostsNothing(facts, rank, late);
    if (!late.harmless && facts.glimpses.contains(rank) && !facts.glimpses.at(rank).spots.empty())
      compared.push_back(rank);
  }
  std::ranges::stable_sort(compared, std::greater(),
                           [&](Rank rank) { return facts.late.at(rank).share; });
  compared.resize(std::min(compared.size(), kMostCompared));
  for (const Rank rank : compared) {
    for (const Rank other : compared) {
      if (MayWaitFor(facts, rank, other)) facts.late.at(rank).may_wait_for.Add(other);
    }
  }
}

}  // namespace hangscope
