// `mismatch`: at one position, a group's members made calls that cannot pair up.
#include <algorithm>
#include <set>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// The members that have not called yet could still turn the vote.
bool HasMajority(const Disagreement& found) {
  RankSet voters;
  for (const Disagreement::Side& side : found.sides) voters |= side.ranks;
  const size_t undecided = found.group->group.members.size() - voters.size();
  return found.sides.size() > 1 &&
         found.sides[0].ranks.size() > found.sides[1].ranks.size() + undecided;
}

// A job may run on after a mismatch, and then wait for something else.
void AddWaits(const Facts& facts, const WaitGraph& graph, const Disagreement& found, Claim& claim) {
  std::set<size_t> in_cycles;
  for (const Sink& cycle : graph.Cycles()) in_cycles.insert(cycle.waits.begin(), cycle.waits.end());
  std::set<size_t> waits;
  for (const Rank rank : (found.group->group.members & facts.all_ranks).ToVector()) {
    for (const size_t wait : facts.waits.of_rank[rank]) waits.insert(wait);
  }
  const RankSet idle = claim.accused - facts.working.yes;
  for (const size_t index : waits) {
    const Wait& wait = facts.waits.all[index];
    const bool at_it = wait.type == Wait::kCollective && wait.group == found.group &&
                       wait.sequence == found.row.sequence;
    claim.certain |= at_it;
    if (at_it || in_cycles.contains(index) ||
        (Within(wait.missing, idle) && !Overlap(wait.waiters, facts.transferring)))
      claim.cause.waits.push_back(index);
  }
}

void Locate(const Facts& facts, MismatchDetail& detail, Claim& claim) {
  const Disagreement& found = detail.disagreement;
  if (found.sides.size() < 2) return;
  const Rank odd = found.sides[1].ranks.First();
  const Rank peer = found.sides[0].ranks.First();
  if (!facts.all_ranks.Contains(odd) || !facts.all_ranks.Contains(peer)) return;
  const auto stack_of = [&](Rank rank) {
    const Stack* site = CallStack(facts, rank, found.group->group, found.row.sequence, false);
    // A rank that is still inside the call shows where it made it. Autograd's thread has no site.
    const bool failed = facts[rank].placed != nullptr && facts[rank].placed->info.Failed();
    const bool inside =
        (failed || !found.row.finished.Contains(rank)) && facts.communicating.yes.Contains(rank);
    return (site != nullptr && InnermostUserFrame(*site)) || !inside ? site : facts[rank].stack;
  };
  const auto site_of = [&](Rank rank) {
    return stack_of(rank) == nullptr ? std::nullopt : InnermostUserFrame(*stack_of(rank));
  };
  claim.to_compare = RankSet::Of({odd, peer});
  detail.odd_site = site_of(odd);
  detail.usual_site = site_of(peer);
  detail.divergence = FindDivergence(facts, found.group->group, found.row.sequence, odd, peer);
  if (HasMajority(found) || detail.habit.Broken()) claim.where = detail.odd_site;
  PointAt(FindBranching(odd, stack_of(odd), peer, stack_of(peer)), claim);
}

// Of two sides, the one that has left the order which both had kept becomes the second. That
// convicts nobody: the other may have missed a new phase, or the end of a warm-up.
void BreakTie(const Facts& facts, MismatchDetail& detail) {
  Disagreement& found = detail.disagreement;
  if (found.sides.size() != 2 || found.on != Disagreement::kCall) return;
  const auto habit_of = [&](const Disagreement::Side& side) {
    const Rank rank = side.ranks.First();
    const auto first = facts.all_ranks.Contains(rank) ? facts.FirstEntryOf(rank) : std::nullopt;
    const bool at_it =
        first && first->group == found.group && first->Sequence() == found.row.sequence;
    return at_it ? HabitOf(facts, rank) : Habit();
  };
  Habit kept = habit_of(found.sides[0]);
  Habit broken = habit_of(found.sides[1]);
  const bool swapped = kept.Broken();
  if (swapped) std::swap(kept, broken);
  if (kept.verdict != Habit::kKept || !broken.Broken()) return;
  if (swapped) std::swap(found.sides[0], found.sides[1]);
  detail.habit = broken;
}

}  // namespace

std::vector<Claim> FindMismatches(const Facts& facts, const WaitGraph& graph) {
  std::vector<Disagreement> all = FindDisagreements(*facts.summary);
  std::ranges::stable_partition(all, HasMajority);
  std::vector<Claim> claims;
  RankSet outvoted;
  for (const Disagreement& found : all) {
    const bool decided = HasMajority(found);
    Claim claim{.kind = Kind::kMismatch, .answers = {{Check::kMajority, YesOrUnknown(decided)}}};
    for (size_t i = decided ? 1 : 0; i < found.sides.size(); ++i)
      claim.accused |= found.sides[i].ranks & facts.all_ranks;
    if (claim.accused.empty()) continue;
    AddWaits(facts, graph, found, claim);
    // One rank's fault shows in each of its groups, and in a small one only as a tie.
    if (decided ? Within(claim.accused, outvoted) : Overlap(claim.accused, outvoted)) {
      Claim& same = *std::ranges::find_if(
          claims, [&](const Claim& other) { return Overlap(other.accused, claim.accused); });
      std::vector<size_t> waits;
      std::ranges::set_union(same.cause.waits, claim.cause.waits, std::back_inserter(waits));
      same.cause.waits = std::move(waits);
      same.certain |= claim.certain;
      continue;
    }
    if (decided) outvoted |= claim.accused;
    MismatchDetail detail{found};
    if (!decided) BreakTie(facts, detail);
    Locate(facts, detail, claim);
    claim.detail = std::move(detail);
    claims.push_back(std::move(claim));
  }
  for (Claim& claim : claims) {
    claim.dead_end = !claim.cause.waits.empty();
    if (claim.dead_end) claim.cause.ranks = claim.accused;
    if (!claim.dead_end || !facts.exited.empty()) claim.state = JobState::kFailed;
  }
  return claims;
}

}  // namespace hangscope
