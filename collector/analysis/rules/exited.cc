// `exited`: the rank that failed first, or one that is gone while others wait for it.
#include <algorithm>
#include <set>
#include <utility>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/known_errors.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

Rank Earliest(const Facts& facts, const RankSet& ranks) {
  return std::ranges::min(ranks.ToVector(), {}, [&](Rank rank) { return EndedAt(facts[rank]); });
}

RankSet EndedBy(const Facts& facts, const RankSet& ranks, double time) {
  return facts.Where(ranks, [&](const RankFacts& its) { return EndedAt(its) <= time; });
}

// With those that have only begun to leave, whose exit codes are not yet known.
RankSet LeftByThemselves(const Facts& facts, const Failure& failure) {
  return (failure.ended & facts.WorldsOf(failure.failed)) - (failure.failed - failure.own) -
         failure.asked;
}

bool EndedAlike(const RankFacts& one, const RankFacts& other) {
  const Ending& its = *one.placed->info.ending;
  const Ending& others = *other.placed->info.ending;
  return its.exceptions == others.exceptions &&
         (!its.exceptions.empty() ||
          std::tie(its.signal, its.thread, its.out_of_memory) ==
              std::tie(others.signal, others.thread, others.out_of_memory));
}

// Before the first had gone. It may have raised earlier, and told the first so.
bool RaisedMeanwhile(const RankFacts& first, const RankFacts& other) {
  const ProcessInfo& info = first.placed->info;
  const Ending& others = *other.placed->info.ending;
  return !info.ending->exceptions.empty() && !others.exceptions.empty() &&
         (other.place->line != first.place->line || info.ending->deliberate) &&
         (!info.Exited() || CauseKnownAt(other) < OnBrokersClock(first, info.exited_ns));
}

bool IsBusy(const Facts& facts, const RankFacts& its) {
  const Rank rank = facts.NumberOf(its);
  // A dying job may allow only one look, which cannot show that a rank works.
  const bool waits = !facts.waits.of_rank[rank].empty() || facts.on_gpu.Contains(rank) ||
                     facts.communicating.yes.Contains(rank);
  return its.placed != nullptr && its.row != nullptr && (facts.raised.contains(rank) || !waits);
}

// A job may share a flag by which one rank's error makes others raise or exit, while that rank is
// still cleaning up. That shows in what they say, or in several that choose to end in one way.
bool SuspectTellers(const Facts& facts, const Failure& failure, Rank first, Claim& claim) {
  const RankFacts& its = facts[first];
  const Ending& ending = *its.placed->info.ending;
  if (!its.place->line || !(ending.deliberate || failure.outright.empty())) return false;
  const RankSet left = LeftByThemselves(facts, failure);
  const RankSet told = claim.accused | facts.Where(left, [&](const RankFacts& other) {
    return other.place->line == its.place->line;
  });
  const RankSet world = facts.WorldsOf({first});
  RankSet tellers = (left - told) | facts.Where(world - failure.ended, [&](const RankFacts& other) {
    return IsBusy(facts, other);
  });
  const bool hearsay = SpeakOfAnothersFailure(ending.exceptions) ||
                       Overlap(FailedRankIn(ending.exceptions).Shifted(world.First()), tellers);
  // A launcher may have ended the teller before it could be looked at.
  const auto unseen = [](const RankFacts& other) { return other.row == nullptr; };
  if (tellers.empty())
    tellers = hearsay ? world - told : facts.Where(world - told - failure.failed, unseen);
  if (tellers.empty() || (!hearsay && told.size() < std::max<size_t>(2, tellers.size())))
    return false;
  claim.accused = told | tellers;
  claim.detail = FailureDetail{FailureDetail::kTold, first, std::move(tellers)};
  return true;
}

// Returns whether the accused are known to be the first.
bool AccuseOwnFailure(const Facts& facts, const Failure& failure, Claim& claim) {
  const Rank first = Earliest(facts, failure.outright.empty() ? failure.own : failure.outright);
  const RankFacts& its = facts[first];
  claim.detail = FailureDetail{FailureDetail::kOwn, first};
  // A rank that announces its failure is held, so another with the same one did not get it from it.
  const RankSet soon = EndedBy(facts, failure.outright, EndedAt(its) + 0.5);
  claim.accused = facts.Where(soon, [&](const RankFacts& other) {
    return EndedAlike(its, other);
  }) | RankSet{first};
  // A log's order is that of writing and of collecting, and it shows no error that was caught.
  if (facts.log != nullptr) {
    const RankSet alike =
        std::exchange(claim.accused, failure.outright.empty() ? failure.own : failure.outright);
    return alike == failure.outright &&
           !SpeakOfAnothersFailure(its.placed->info.ending->exceptions);
  }
  if (!failure.awaited.empty()) {
    claim.accused |= failure.awaited;
    claim.detail = FailureDetail{FailureDetail::kGaveUp, first, failure.awaited};
    return false;
  }
  if (SuspectTellers(facts, failure, first, claim)) return false;
  const RankSet rivals = facts.Where(
      soon - claim.accused, [&](const RankFacts& other) { return RaisedMeanwhile(its, other); });
  claim.accused |= rivals;
  if (!rivals.empty()) return false;
  // Longer than an exit takes, so it had gone on by itself.
  constexpr double kLongestExit = 5;
  if (!failure.outright.empty() || CauseKnownAt(its) - EndedAt(its) > kLongestExit) return true;
  // Exit codes come late, so any rank that had begun to leave by then could have caused it.
  claim.accused = EndedBy(facts, LeftByThemselves(facts, failure), EndedAt(its) + 0.02);
  return claim.accused.size() == 1;
}

// The members of the groups of their last operations; or everyone, where that is not known.
RankSet PeersOf(const Facts& facts, const RankSet& ranks) {
  std::set<const GroupSummary*> groups;
  for (const Rank rank : ranks.ToVector()) {
    const RankFacts& its = facts[rank];
    if (its.row == nullptr || its.stance->records.empty()) return facts.all_ranks;
    groups.insert(facts.summary->EntryOf(*its.row, its.stance->records.size() - 1).group);
  }
  RankSet peers;
  for (const GroupSummary* table : groups)
    peers |= table != nullptr && table->members_known ? table->group.members : facts.all_ranks;
  return peers;
}

// Every failure was in communication, so the cause is a rank that went away without failing.
bool AccuseLeavers(const Facts& facts, const Failure& failure, Claim& claim) {
  const Rank victim = Earliest(facts, failure.failed);
  const RankSet world = facts.WorldsOf({victim});
  for (const Rank rank : failure.failed.ToVector()) {
    claim.accused = facts[rank].placed->info.ending->passed_on_from.Shifted(world.First()) & world;
    claim.detail = FailureDetail{FailureDetail::kPassedOn, rank};
    if (!claim.accused.empty()) return true;
  }
  RankSet leavers =
      EndedBy(facts, (failure.ended & world) - failure.failed, EndedAt(facts[victim]) + 0.2);
  const RankSet handling = facts.Where(
      leavers, [](const RankFacts& its) { return !its.placed->info.ending->handling.empty(); });
  // These are still cleaning up after an error in communication, and may be its cause or its
  // victim.
  const RankSet cut_off = facts.Where(handling, [](const RankFacts& its) {
    return AreOfCommunication(its.placed->info.ending->handling);
  });
  if (handling == leavers && cut_off != leavers) leavers = leavers - cut_off;
  // If most have left, they had finished, and the rest went on for too long.
  if (!leavers.empty() && 2 * leavers.size() < world.size() && !Overlap(leavers, cut_off) &&
      Overlap(leavers, PeersOf(facts, failure.failed))) {
    claim.accused = leavers;
    claim.detail = FailureDetail{FailureDetail::kLeft, Earliest(facts, leavers), leavers};
    return facts.log == nullptr;
  }
  // A log need not mention the rank at fault at all.
  if (facts.log != nullptr) {
    claim.detail = FailureDetail{FailureDetail::kUnseen, victim};
    return false;
  }
  const RankSet lost = (facts.unheard & world) - facts.unreported;
  claim.accused = !leavers.empty() ? leavers | failure.failed : !lost.empty() ? lost : world;
  claim.detail = FailureDetail{FailureDetail::kUnseen, victim, leavers};
  // An abort that no long wait has led to is over an error of its own GPU or of a link.
  if (leavers.empty() && lost.empty() && facts.UsesGpus() && failure.failed.size() == 1 &&
      facts[victim].placed->info.ending->signal == SIGABRT &&
      std::ranges::none_of(facts.waits.all, &Wait::timed_out)) {
    claim.accused = {victim};
    claim.detail = FailureDetail{FailureDetail::kAborted, victim};
  }
  return false;
}

Claim OfFailure(const Facts& facts, const Failure& failure) {
  Claim claim{.kind = Kind::kExited,
              .state = JobState::kFailed,
              .fallen = failure.failed | failure.asked,
              .may_follow = failure.outright.empty(),
              .dead_end = true};
  const bool first =
      (failure.own.empty() ? AccuseLeavers : AccuseOwnFailure)(facts, failure, claim);
  claim.answers = {{Check::kFirst, YesOrUnknown(first)},
                   {Check::kUnrequested, YesOrNo(!failure.requested)}};
  claim.cause.ranks = failure.ended;
  if (first) claim.where = facts[std::get<FailureDetail>(claim.detail).first].place->line;
  return claim;
}

}  // namespace

std::vector<Claim> FindExits(const Facts& facts, const WaitGraph& graph) {
  std::vector<Claim> claims;
  RankSet gone = facts.exited;
  for (const Failure& failure : facts.failures) {
    claims.push_back(OfFailure(facts, failure));
    if (!failure.requested) gone = gone - failure.ended;
  }
  if (!Overlap(gone, graph.Roots())) return claims;
  gone = gone & facts.WorldsOf(gone & graph.Roots());
  // One death brings down its neighbours, and we cannot tell which came first.
  const bool alone = gone.size() == 1;
  const RankSet asked =
      facts.Where(gone, [](const RankFacts& its) { return its.placed->info.asked_to_end; });
  claims.push_back(
      {.kind = Kind::kExited,
       .state = JobState::kFailed,
       .accused = gone,
       .cause = {gone},
       .answers = {{Check::kFirst, YesOrUnknown(alone)}, {Check::kUnrequested, Truth::kYes}},
       .where = alone ? facts[gone.First()].place->line : std::nullopt,
       .certain = asked.empty(),  // Otherwise the rest may be about to follow.
       .dead_end = true});
  return claims;
}

}  // namespace hangscope
