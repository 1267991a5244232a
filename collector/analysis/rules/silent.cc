// `silent`: others wait for ranks of which nothing is heard. That our bus has lost a host does not
// show that the job has.
#include <algorithm>
#include <set>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

// Whether everything that we can see is as it would be if only these ranks were at fault.
bool OthersOnlyWait(const Facts& facts, const RankSet& waiting) {
  const RankSet others = facts.WorldsOf(facts.unheard) - facts.unheard;
  if (!Within(others, waiting)) return false;
  size_t count = 0;
  for (const Wait& wait : facts.waits.all) {
    if (!Overlap(wait.waiters | wait.missing, others) || wait.type == Wait::kRequest) continue;
    ++count;
    // Those who finished it had everyone's part, so those still in it may have stalled themselves.
    if (!wait.finished.empty() || (wait.opaque && wait.missing.empty())) return false;
  }
  // One that has left the order of its earlier steps could be what the unheard ranks wait for.
  std::set<Habit::Verdict> habits;
  for (const Rank rank : others.ToVector()) {
    if (facts.FirstEntryOf(rank)) habits.insert(HabitOf(facts, rank).verdict);
  }
  const bool unanimous = others.size() > 1 && count == 1 && habits.size() == 1;
  habits.erase(Habit::kKept);
  return unanimous || habits.empty();
}

bool OnOneHost(const Facts& facts, const RankSet& ranks) {
  const PlacedRank* first = facts[ranks.First()].placed;
  if (first == nullptr) return ranks.size() == 1 && !facts.live;
  return ranks == facts.Where(ranks, [&](const RankFacts& its) {
    return its.placed != nullptr && its.placed->host == first->host;
  });
}

}  // namespace

std::vector<Claim> FindSilent(const Facts& facts, const WaitGraph& graph) {
  const RankSet& ranks = facts.unheard;
  if (!Overlap(ranks, graph.Roots())) return {};
  const auto all_found = [&](KnockAnswer::Result result) {
    return !facts.knocks.empty() &&
           std::ranges::count(facts.knocks, result, &KnockAnswer::result) ==
               std::ssize(facts.knocks);
  };
  Claim claim{.kind = Kind::kSilent, .accused = ranks, .cause = {ranks}, .dead_end = true};
  const bool went_on = facts.history != nullptr && Overlap(ranks, facts.history->out_of_sight);
  const RankSet heard = facts.all_ranks - ranks;
  if (all_found(KnockAnswer::kOwnLinkDown) && !went_on && OnOneHost(facts, heard)) {
    claim.accused = heard;
    claim.detail = SilenceDetail{.cut_off = true};
    for (const Check check : {Check::kHostDown, Check::kOneHost, Check::kOthersOnlyWait})
      claim.answers[check] = Truth::kYes;
    return {claim};
  }

  const Trail trail = graph.Trace(claim.cause);
  const bool down = all_found(KnockAnswer::kNoAnswer) && !went_on;
  const bool answers =
      std::ranges::count(facts.knocks, KnockAnswer::kAnswered, &KnockAnswer::result) > 0;
  claim.answers = {{Check::kHostDown, YesOrUnknown(down)},
                   {Check::kOneHost, YesOrUnknown(OnOneHost(facts, ranks))},
                   {Check::kOthersOnlyWait, YesOrUnknown(OthersOnlyWait(facts, trail.waiting))}};
  claim.detail = SilenceDetail{.host_answers = answers};
  claim.where = facts[ranks.First()].place->line;
  claim.may_follow = !down;
  // A rank that was never heard of may be slow to start, or running well with no agent beside it.
  claim.may_be_at_work =
      went_on || Overlap(ranks, facts.unreported) || (!facts.knocks.empty() && !down);
  if (went_on || answers) claim.state = JobState::kUnknown;
  if (facts.unreported.Contains(ranks.First()) && facts.waits.all[trail.nearest.front()].Joins())
    claim.kind = Kind::kNeverJoined;
  return {claim};
}

}  // namespace hangscope
