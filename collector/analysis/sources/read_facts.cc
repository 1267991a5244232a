#include <algorithm>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

void AddProcesses(const Look& look, Facts& facts) {
  RankSet placed_ranks;
  for (const auto& [rank, placed] : look.directory) {
    if (!facts.world.Contains(rank)) continue;
    facts.ranks[rank].placed = &placed;
    placed_ranks.Add(rank);
    if (placed.info.joined) facts.joined.Add(rank);
    if (placed.info.Exited()) facts.exited.Add(rank);
    if (look.unheard.Contains(rank)) continue;
    if (placed.info.state == ProcessState::kStopped) facts.stopped.Add(rank);
    if (placed.info.state == ProcessState::kAlive && placed.info.pausing) facts.pausing.Add(rank);
  }
  facts.unheard = (look.unheard & facts.world) - facts.exited;
  if (facts.live) facts.unreported = facts.world - placed_ranks;
}

void AddRecords(const Snapshot& snapshot, Facts& facts) {
  const Look& look = snapshot.looks.back();
  for (const RankCollectives& records : look.collectives) {
    if (facts.world.Contains(records.rank))
      facts.ranks[records.rank].records = facts.ranks[records.rank].call_sites = &records;
  }
  for (const RankCollectives& records : snapshot.with_call_sites) {
    if (facts.world.Contains(records.rank)) facts.ranks[records.rank].call_sites = &records;
  }
  facts.joined |= facts.Where(facts.world, [](const RankFacts& its) { return its.records; });
  facts.groups = SummariseGroups(look.collectives);
  for (const GroupSummary& summary : facts.groups) {
    facts.traits.push_back(TraitsOf(summary.group));
    for (const auto& [rank, index] : summary.sources) {
      if (!facts.world.Contains(rank)) continue;
      RankFacts& its = facts.ranks[rank];
      its.groups.resize(std::max<size_t>(its.records->groups.size(), index + 1));
      its.groups[index] = &summary;
    }
  }
}

// Nobody can finish an all_reduce that a member has not entered, unless that member was dumped
// earlier, or the operation timed out.
void MarkStaleDumps(Facts& facts) {
  for (const GroupSummary& summary : facts.groups) {
    if (summary.group.misnumbered || summary.group.unconfirmed) continue;
    for (const CollectiveRow& row : summary.rows) {
      if (row.missing.empty() || row.finished.empty() || !NeedsEveryMember(*row.calls.front().call))
        continue;
      if (&row != &summary.rows.back() || !facts.TraitsOf(summary).retires_on_timeout)
        facts.stale |= row.missing & facts.world;
    }
  }
}

}  // namespace

Traits TraitsOf(const ProcessGroup& group) {
  if (group.backend == "gloo")
    return {.retires_on_timeout = true, .retires_late = true, .keeps_handles = true};
  return {.hides_batches = group.backend == "nccl2", .waits_spin = true, .host_runs_ahead = true};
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
  for (const Rank rank : wait.waiters.ToVector()) facts.waits.of_rank[rank].push_back(index);
  facts.waits.all.push_back(std::move(wait));
  return index;
}

std::shared_ptr<Facts> ReadFacts(const Snapshot& snapshot) {
  const Look& look = snapshot.looks.back();
  auto made = std::make_shared<Facts>();
  Facts& facts = *made;
  facts.live = snapshot.live;
  facts.recorded = !look.collectives.empty();
  facts.compared = snapshot.looks.size() > 1;
  facts.watched_seconds = look.seconds;
  facts.world = RankSet::FirstN(snapshot.world_size);
  facts.ranks.resize(snapshot.world_size);
  facts.waits.of_rank.resize(snapshot.world_size);
  facts.waits.first_record.resize(snapshot.world_size);
  facts.profiles = snapshot.profiles;
  if (snapshot.knocks) facts.knocks = *snapshot.knocks;
  if (snapshot.history) facts.history = &*snapshot.history;

  AddProcesses(look, facts);
  AddRecords(snapshot, facts);
  if (!facts.live) MarkStaleDumps(facts);
  AddWork(snapshot, facts);
  AddStacks(look, facts);
  AddFailures(facts);
  // One look cannot tell stuck from moving, but a dying job gives no second.
  if (!facts.live || facts.compared || !facts.failures.empty()) AddRecordedWaits(facts);
  AddWaitsByCounts(snapshot, facts);
  AddWaitsByStacks(snapshot, facts);
  AddWaitsByReports(look, facts);
  AddDevices(snapshot, facts);
  MarkTimeouts(facts);
  AddCloseUps(snapshot, facts);
  return made;
}

}  // namespace hangscope
