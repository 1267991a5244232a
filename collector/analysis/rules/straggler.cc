// `straggler`: a rank keeps a moving job waiting, step after step.
#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

struct Stragglers {
  RankSet ranks;
  StragglerDetail worst;  // with the peers of them all
  bool sure = true;
};

Stragglers FindLate(const Facts& facts) {
  RankSet all;
  for (const auto& [rank, late] : facts.late) {
    if (late.share >= kLeastPrice && !late.harmless) all.Add(rank);
  }
  RankSet leaders;
  for (const Rank rank : all.ToVector()) {
    if (!Overlap(facts.late.at(rank).may_wait_for, all)) leaders.Add(rank);
  }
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
