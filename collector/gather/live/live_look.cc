#include "collector/gather/live/live_look.h"

#include <utility>

#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// Parts come and go, which must not cost us what we have seen of the rest.
void RenumberParts(const Worlds& before, const Worlds& after, Look& look) {
  const Rank first = RankCount(before);
  const RankSet ranks = RankSet::FirstN(first);
  const auto renumber = [&](RankSet& some) {
    if (!Within(some, ranks)) some = (some & ranks) | Renumbered(some - ranks, before, after);
  };
  for (StackGroup& group : look.stacks) {
    renumber(group.ranks);
    for (ThreadState& state : group.states) renumber(state.ranks);
  }
  std::erase_if(look.stacks, [](const StackGroup& group) { return group.ranks.empty(); });
  for (Activity& activity : look.activity) {
    if (activity.rank < first) continue;
    const RankSet now = Renumbered({activity.rank}, before, after);
    activity.rank = now.empty() ? kNoPeer : now.First();
  }
  std::erase_if(look.activity, [](const Activity& one) { return one.rank == kNoPeer; });
  look.directory.erase(look.directory.lower_bound(first), look.directory.end());
}

}  // namespace

Look LookAt(LiveJob& job, const LookQuery& query, Snapshot& snapshot) {
  Summary none;
  Summary& earlier = snapshot.looks.empty() ? none : snapshot.looks.back().summary;
  GatheredLook gathered = job.Look(query, earlier.fingerprint);
  auto& collectives = gathered.records;
  auto& stacks = gathered.stacks;
  // Asked again, since a request makes each agent look at its processes afresh.
  const JobRoster& roster = job.Roster(true);
  snapshot.world_size = roster.WorldSize();
  const Worlds before = std::exchange(snapshot.worlds, roster.Numbering());
  Look look{.directory = roster.CompactDirectory(),
            .stacks = std::move(stacks.answers.groups),
            .activity = std::move(stacks.answers.activity),
            .summary = gathered.TakeSummary(earlier),
            .collectives = std::move(collectives.answers),
            .tracebacks = roster.Tracebacks()};
  if (before != snapshot.worlds) {
    for (Look& old : snapshot.looks) RenumberParts(before, snapshot.worlds, old);
  }

  const RankSet mute = RanksOf(collectives.unanswered) & RanksOf(stacks.unanswered) &
                       RankSet::FirstN(snapshot.world_size);
  // Two that claim one rank are both heard, and neither may be blamed for silence.
  for (const auto& [ranks, reason] : roster.PlanFor(mute).unreachable) {
    if (reason.code != Reason::kContested) look.unheard |= ranks & mute;
  }

  // A rank that has not joined a group has no records to give, and its stack says all there is.
  RankSet unjoined;
  for (const auto& entry : look.directory) {
    const ProcessInfo& info = entry.second.info;
    if (!info.joined && info.state == ProcessState::kAlive) unjoined |= RanksOf(entry);
  }
  for (const auto& [ranks, reason] : collectives.unanswered)
    AddUnanswered(look.unanswered, ranks - unjoined, reason);
  for (const auto& [ranks, reason] : stacks.unanswered)
    AddUnanswered(look.unanswered, ranks & unjoined, reason);
  return look;
}

RankSet WokenFromTheirWait(const Look& before, const Look& after) {
  RankSet waiting;
  for (const StackGroup& group : after.stacks) {
    if (InConditionWait(group.frames)) waiting |= group.ranks & after.parked;
  }
  if (waiting.empty()) return {};
  std::map<Rank, int64_t> wakeups;
  for (const Activity& activity : before.activity) wakeups[activity.rank] = activity.wakeups;
  std::vector<Rank> woken;
  for (const Activity& activity : after.activity) {
    if (activity.wakeups != wakeups[activity.rank]) woken.push_back(activity.rank);
  }
  return waiting & RankSet::Of(std::move(woken));
}

}  // namespace hangscope
