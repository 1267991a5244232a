#include <algorithm>

#include "collector/analysis/sources/sources.h"
#include "schemas/flags/watch_settings.h"
#include "schemas/summary/merger.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

void AddProcesses(const Look& look, Facts& facts) {
  RankSet placed_ranks;
  for (const auto& entry : look.directory) {
    const ProcessInfo& info = entry.second.info;
    for (const Rank rank : (RanksOf(entry) & facts.everyone).ToVector())
      facts.ranks[rank].placed = &entry.second;
    const RankSet ranks = RanksOf(entry) & facts.all_ranks;
    placed_ranks |= ranks;
    if (info.joined) facts.joined |= ranks;
    if (info.Exited()) facts.exited |= ranks;
    if (info.state == ProcessState::kStopped) facts.stopped |= ranks - look.unheard;
    if (info.state == ProcessState::kAlive && info.pausing)
      facts.pausing |= (RanksOf(entry) & facts.everyone) - look.unheard;
  }
  facts.unheard = (look.unheard & facts.all_ranks) - facts.exited;
  if (facts.live) facts.unreported = facts.all_ranks - placed_ranks;
}

void AddRecords(const Snapshot& snapshot, Facts& facts) {
  const Look& look = snapshot.looks.back();
  if (look.summary.rows.empty()) {
    facts.made_summary = Summarise(look.collectives);
  } else {
    facts.summary = &look.summary;
  }
  facts.recorded = !facts.summary->rows.empty();
  for (const Summary::Row& row : facts.summary->rows) {
    if (!facts.all_ranks.Contains(row.rank)) continue;
    facts.ranks[row.rank].row = &row;
    facts.ranks[row.rank].stance = &facts.summary->stances[row.stance];
  }
  const RankSet recorded =
      facts.Where(facts.all_ranks, [](const RankFacts& its) { return its.row; });
  facts.joined |= recorded;
  for (const RankCollectives& records : look.collectives) {
    if (!recorded.Contains(records.rank)) continue;
    facts.ranks[records.rank].records = &records;
    if (!records.sites.empty()) facts.call_sites[records.rank] = &records;
  }
  for (const RankCollectives& records : snapshot.with_call_sites)
    facts.call_sites[records.rank] = &records;
  facts.traits.reserve(facts.summary->groups.size());
  for (const GroupSummary& group : facts.summary->groups)
    facts.traits.push_back(TraitsOf(group.group));
}

// Nobody can finish an all_reduce that a member has not entered, unless that member was dumped
// earlier, or the operation timed out.
void MarkStaleDumps(Facts& facts) {
  const Summary& summary = *facts.summary;
  for (const GroupSummary& group : summary.groups) {
    if (!group.active || group.group.misnumbered || group.group.unconfirmed) continue;
    const auto sequences = summary.SequencesOf(group);
    for (auto later = sequences.rbegin(); later != sequences.rend(); ++later) {
      const CollectiveRow row = summary.RowOf(group, later->first);
      if (row.missing.empty()) break;
      if (!row.finished.empty() && NeedsEveryMember(*row.calls.front().call) &&
          (later != sequences.rbegin() || !facts.TraitsOf(group).retires_on_timeout))
        facts.stale |= row.missing & facts.all_ranks;
    }
  }
}

}  // namespace

std::vector<RankSet> Facts::EachWorld() const {
  if (!HasSeveralWorlds()) return {all_ranks};
  std::vector<RankSet> each;
  for (const World& one : worlds) {
    if (!one.IsPart()) each.push_back(one.Numbers() & all_ranks);
  }
  return each;
}

Habit HabitOf(const Facts& facts, Rank rank) {
  const auto first = facts.FirstEntryOf(rank);
  if (!first) return {};
  if (const RankCollectives* records = facts[rank].records) {
    for (const CollectiveRecord& record : records->records) {
      const Call& call = records->calls[record.call];
      if (record.entered_ns == first->entered_ns && record.sequence == first->Sequence() &&
          record.progress == first->record->progress && call.peer == first->peer &&
          call.operation == first->call->operation &&
          SameGroup(records->groups[record.group], first->group->group))
        return HabitOf(*records, record);
    }
  }
  return {first->record->habit};
}

double SlowLimitOf(const Snapshot& snapshot) {
  return snapshot.slow_limit_seconds.value_or(WatchSettings().slow_limit);
}

bool AnyWaits(const Facts& facts, const RankSet& world) {
  return std::ranges::any_of(facts.waits.all, [&](const Wait& wait) {
    return wait.waiters.empty() ? Overlap(wait.missing, world) : Overlap(wait.waiters, world);
  });
}

size_t AddWait(Wait wait, uint64_t detail, Facts& facts) {
  // FNV-1a, since snapshots hold positions and std::hash may change.
  uint64_t hash = 0xcbf29ce484222325;
  const auto mix = [&](uint64_t number) { hash = (hash ^ number) * 0x100000001b3; };
  for (const char letter : wait.group != nullptr ? wait.group->group.name : "") mix(letter);
  for (const int64_t number : {int64_t{wait.type}, wait.sequence, int64_t{wait.sender},
                               int64_t{wait.receiver}, static_cast<int64_t>(detail)})
    mix(number);
  wait.position = hash | 1;
  const size_t index = facts.waits.all.size();
  for (const Rank rank : wait.waiters.ToVector()) facts.waits.of_rank.Add(rank, index);
  facts.waits.all.push_back(std::move(wait));
  return index;
}

std::shared_ptr<Facts> ReadFacts(const Snapshot& snapshot) {
  const Look& look = snapshot.looks.back();
  auto made = std::make_shared<Facts>();
  Facts& facts = *made;
  facts.live = snapshot.live;
  facts.compared = snapshot.looks.size() > 1;
  facts.watched_seconds = look.seconds;
  facts.all_ranks = RankSet::FirstN(snapshot.world_size);
  facts.worlds = snapshot.worlds;
  const Rank count = std::max(snapshot.world_size, ProcessCount(snapshot.worlds));
  facts.everyone = RankSet::FirstN(count);
  facts.ranks.resize(count);
  facts.waits.of_rank.Resize(count);
  facts.waits.first_entry.resize(count, Waits::kNone);
  facts.details = snapshot.details;
  facts.steps = snapshot.steps;
  facts.profiles = snapshot.profiles;
  if (snapshot.knocks) facts.knocks = *snapshot.knocks;
  if (snapshot.log) facts.log = &*snapshot.log;
  facts.repeats = snapshot.repeats;
  if (snapshot.history) facts.history = &*snapshot.history;

  AddProcesses(look, facts);
  AddRecords(snapshot, facts);
  if (!facts.live) MarkStaleDumps(facts);
  AddWork(snapshot, facts);
  AddStacks(look, facts);
  AddCloseUps(snapshot, facts);
  AddFailures(facts);
  // One look cannot tell stuck from moving, but a dying job gives no second.
  if (facts.log != nullptr ? facts.recorded
                           : !facts.live || facts.compared || !facts.failures.empty())
    AddRecordedWaits(facts);
  AddWaitsByCounts(snapshot, facts);
  AddWaitsByStacks(snapshot, facts);
  AddRequestWaits(snapshot, facts);
  AddWaitsByReports(look, facts);
  AddDevices(snapshot, facts);
  AddResourceWaits(snapshot, facts);
  AddWaitsAtExit(facts);
  MarkTimeouts(facts);
  AddLoggedWaits(facts);
  AddLateness(facts);
  // Stages are weighed by their histories, which older snapshots lack.
  if (!facts.steps.empty()) AddPipelines(facts);
  AddWorkloads(facts);
  ExplainLateness(facts);
  AddRoundsByArrival(facts);
  return made;
}

}  // namespace hangscope
