// `straggler`: a rank keeps a moving job waiting, step after step.
#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/spot_shares.h"

namespace hangscope {
namespace {

struct Stragglers {
  RankSet ranks;
  StragglerDetail worst;  // with the peers of them all
  bool sure = true;
};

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

RankSet WithoutFollowers(const Facts& facts, const RankSet& late) {
  std::vector<Rank> sampled = late.ToVector();
  std::erase_if(sampled, [&](Rank rank) {
    return !facts.glimpses.contains(rank) || facts.glimpses.at(rank).spots.empty();
  });
  sampled.resize(std::min<size_t>(sampled.size(), 64));
  RankSet followers;
  for (const Rank rank : sampled) {
    if (std::ranges::any_of(sampled, [&](Rank other) { return MayWaitFor(facts, rank, other); }))
      followers.Add(rank);
  }
  return late - followers;
}

Stragglers FindLate(const Facts& facts) {
  RankSet all;
  for (const auto& [rank, late] : facts.late) {
    if (late.share >= kLeastPrice && !IsOnABreak(facts, rank, late) &&
        !CostsNothing(facts, rank, late))
      all.Add(rank);
  }
  const RankSet leaders = WithoutFollowers(facts, all);
  Stragglers found{.ranks = leaders.empty() ? all : leaders, .sure = !leaders.empty()};
  RankSet peers;
  for (const Rank rank : found.ranks.ToVector()) {
    const Lateness& late = facts.late.at(rank);
    peers |= late.peers;
    if (late.mean_seconds <= found.worst.mean_seconds) continue;
    found.worst = {rank, late.count, late.mean_seconds, late.span_seconds, late.share};
    if (late.timed) found.worst.basis = StragglerDetail::kByDurations;
  }
  found.worst.peers = std::move(peers);
  return found;
}

// With nobody to compare them with, they may only have more to do.
bool AreWholeStage(const Facts& facts, const Stragglers& found) {
  for (const Pipeline& pipeline : facts.pipelines) {
    for (const RankSet& stage : pipeline) {
      if (stage.Contains(found.worst.worst) && Within(stage, found.ranks)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Claim> FindStragglers(const Facts& facts, const WaitGraph&) {
  if (facts.moving.empty()) return {};
  Stragglers found = FindLate(facts);
  auto peer = FindSlowReplica(facts);
  if (!peer && found.ranks.empty()) peer = FindLeastIdle(facts);
  if (peer) found = {{peer->worst}, *peer};

  Claim claim{.kind = Kind::kStraggler, .state = JobState::kSlow, .may_follow = true};
  if (found.ranks.empty() || AreWholeStage(facts, found)) {
    // Its slower clock may cost nothing, as when the job waits for its data.
    if (facts.throttled.empty()) return {};
    claim.accused = facts.throttled;
    claim.detail = StragglerDetail{.worst = claim.accused.First(),
                                   .span_seconds = facts.watched_seconds,
                                   .basis = StragglerDetail::kByClock};
    return {claim};
  }
  StragglerDetail& worst = found.worst;
  worst.peers = (worst.peers - found.ranks) & facts.all_ranks;
  claim.accused = found.ranks;
  claim.answers = {{Check::kSingledOut, YesOrUnknown(found.sure)}};
  claim.to_compare = {worst.worst};
  claim.detail = worst;
  claim.price = worst.share;
  if (const auto lost =
          worst.lost ? worst.lost : FindLostTime(facts.profiles, worst.worst, worst.peers))
    PointAt(*lost, claim);
  return {claim};
}

}  // namespace hangscope
