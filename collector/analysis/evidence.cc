#include "collector/analysis/evidence.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

// Above what loggers and monitors use in the background.
constexpr double kWorkingCpuShare = 0.1;
constexpr double kWorkingBytesPerSecond = 32 << 10;
constexpr double kWorkingFaultsPerSecond = 20;

// One rank in one look.
struct Sighting {
  const Stack* stack = nullptr;
  const Activity* activity = nullptr;
  const RankCollectives* records = nullptr;
};

std::vector<Sighting> SightingsOf(const Look& look, Rank world_size) {
  std::vector<Sighting> sightings(world_size);
  const RankSet world = RankSet::FirstN(world_size);
  for (const StackGroup& group : look.stacks) {
    // The rules need Python's frames, or else records and the frames of a program without Python.
    if (!group.note.empty() && (look.collectives.empty() || !IsNativeProgram(group.frames)))
      continue;
    for (const Rank rank : (group.ranks & world).ToVector()) sightings[rank].stack = &group.frames;
  }
  for (const Activity& activity : look.activity) {
    if (world.Contains(activity.rank)) sightings[activity.rank].activity = &activity;
  }
  for (const RankCollectives& records : look.collectives) {
    if (world.Contains(records.rank)) sightings[records.rank].records = &records;
  }
  return sightings;
}

int64_t NewestNs(const RankCollectives* records) {
  return records == nullptr || records->records.empty() ? 0 : records->records.back().entered_ns;
}

std::pair<int64_t, ptrdiff_t> PositionOf(const RankCollectives* records) {
  if (records == nullptr) return {0, 0};
  return {NewestNs(records),
          std::ranges::count(records->records, false, &CollectiveRecord::Finished)};
}

int64_t OldestUnfinishedCollectiveNs(const RankCollectives* records) {
  if (records == nullptr) return 0;
  const auto found = std::ranges::find_if(records->records, [&](const CollectiveRecord& record) {
    return !record.Finished() && !records->calls[record.call].p2p;
  });
  return found == records->records.end() ? 0 : found->entered_ns;
}

bool SameStack(const Sighting& left, const Sighting& right) {
  return left.stack == nullptr || right.stack == nullptr || *left.stack == *right.stack ||
         SteadyFrames(*left.stack) == SteadyFrames(*right.stack);
}

bool ReportedProgress(const Sighting& before, const Sighting& after) {
  return before.activity != nullptr && after.activity != nullptr &&
         before.activity->reports != after.activity->reports;
}

bool Moved(const Sighting& before, const Sighting& after) {
  if (ReportedProgress(before, after)) return true;
  if (after.records == nullptr || PositionOf(before.records) == PositionOf(after.records))
    return false;
  // Another thread's collectives can go on while the main thread stays in one.
  const int64_t waiting_since = OldestUnfinishedCollectiveNs(after.records);
  const bool pinned =
      waiting_since != 0 && waiting_since == OldestUnfinishedCollectiveNs(before.records) &&
      after.stack != nullptr && InCommunication(*after.stack) && SameStack(before, after);
  return !pinned;
}

// Waits in CUDA, NCCL and MPI spin, and one for `loss.item()` shows no frame of its own.
bool MaySpin(const Sighting& sighting) {
  if (sighting.stack != nullptr && InDeviceWait(*sighting.stack)) return true;
  if (sighting.stack != nullptr && IsNativeProgram(*sighting.stack))
    return !OutsideCommunication(*sighting.stack);
  return sighting.records != nullptr &&
         std::ranges::any_of(sighting.records->groups,
                             [](const ProcessGroup& group) { return group.backend != "gloo"; });
}

void MeasureWork(const Sighting& first, const Sighting& last, bool stack_changed,
                 RankEvidence& evidence) {
  std::vector<std::string> signs;
  if (first.activity != nullptr && last.activity != nullptr &&
      last.activity->taken_ns > first.activity->taken_ns) {
    const auto rate = [&](int64_t Activity::*total) {
      return 1e9 * static_cast<double>(last.activity->*total - first.activity->*total) /
             static_cast<double>(last.activity->taken_ns - first.activity->taken_ns);
    };
    // Spinning touches no new memory; nearly all real work does.
    const bool spinning =
        MaySpin(last) && !stack_changed && rate(&Activity::page_faults) < kWorkingFaultsPerSecond;
    if (const double share = rate(&Activity::cpu_ns) / 1e9; share >= kWorkingCpuShare) {
      evidence.spinning = spinning;
      if (!spinning) signs.push_back(fmt::format("{:.0f}% of a core", 100 * share));
    }
    if (const double share = rate(&Activity::children_cpu_ns) / 1e9; share >= kWorkingCpuShare) {
      signs.push_back(fmt::format("{:.0f}% of a core in child processes", 100 * share));
    }
    if (const double bytes = rate(&Activity::io_bytes); bytes >= kWorkingBytesPerSecond) {
      signs.push_back(fmt::format("{:.2f} MB/s of I/O", bytes / 1e6));
    }
  }
  if (stack_changed) signs.emplace_back("a changing stack");
  // These can wait on a file server or a compiler's pool for minutes. A job may run within an
  // import, though, so that counts only until it has joined.
  if (last.stack != nullptr && !InCommunication(*last.stack)) {
    if (last.records == nullptr && InImport(*last.stack)) signs.emplace_back("importing");
    if (InCompiler(*last.stack)) signs.emplace_back("compiling");
  }
  evidence.work = Join(signs, ", ");
}

}  // namespace

bool RankEvidence::PlainlyNotWaiting() const {
  return stack != nullptr && !waits_for_gpu && !InCommunication(*stack) &&
         (OutsideCommunication(*stack) || !work.empty());
}

double RankEvidence::AgeOf(const CollectiveRecord& record) const {
  return records->taken_ns == 0 ? 0
                                : static_cast<double>(records->taken_ns - record.entered_ns) / 1e9;
}

Evidence::Evidence(const Snapshot& snapshot)
    : snapshot_(snapshot),
      tables_(SummariseGroups(LastLook().collectives)),
      ranks_(snapshot.world_size),
      world_(RankSet::FirstN(snapshot.world_size)) {
  for (const auto& [rank, placed] : LastLook().directory) {
    if (!world_.Contains(rank)) continue;
    ranks_[rank].placed = &placed;
    ranks_[rank].exited = placed.info.state == ProcessState::kExited;
    ranks_[rank].stopped =
        placed.info.state == ProcessState::kStopped && !LastLook().unheard.Contains(rank);
  }
  for (const Rank rank : (LastLook().unheard & world_).ToVector())
    ranks_[rank].unheard = !ranks_[rank].exited;
  CompareLooks();
  for (const StackGroup& group : LastLook().tracebacks) {
    for (const Rank rank : (group.ranks & world_).ToVector()) ranks_[rank].stack = &group.frames;
  }
  for (const StackGroup& group : LastLook().stacks) {
    for (const Rank rank : (group.waiting_for_gpu & world_).ToVector())
      ranks_[rank].waits_for_gpu = true;
  }
  for (const GroupSummary& table : tables_) {
    for (const auto& [rank, index] : table.sources) {
      if (!world_.Contains(rank)) continue;
      ranks_[rank].tables.resize(ranks_[rank].records->groups.size());
      ranks_[rank].tables[index] = &table;
    }
  }
  if (!snapshot.live) MarkStaleDumps();
}

void Evidence::CompareLooks() {
  std::vector<std::vector<Sighting>> looks;
  looks.reserve(snapshot_.looks.size());
  for (const Look& look : snapshot_.looks) looks.push_back(SightingsOf(look, WorldSize()));
  const size_t last = looks.size() - 1;
  for (Rank rank = 0; rank < WorldSize(); ++rank) {
    RankEvidence& evidence = ranks_[rank];
    const auto at = [&](size_t look) -> const Sighting& { return looks[look][rank]; };
    evidence.records = at(last).records;
    for (size_t look = 0; look <= last; ++look) {
      if (at(look).stack != nullptr) evidence.stack = at(look).stack;
    }
    if (last == 0) continue;

    const auto earlier = snapshot_.looks[last - 1].directory.find(rank);
    const bool just_joined = evidence.Joined() && evidence.records == nullptr &&
                             earlier != snapshot_.looks[last - 1].directory.end() &&
                             !earlier->second.info.joined;
    const bool lost_stack =
        at(last).stack == nullptr &&
        (at(last - 1).stack != nullptr || (last > 1 && at(last - 2).stack != nullptr));
    evidence.blurred = !evidence.exited && !evidence.unheard && (just_joined || lost_stack);
    size_t since = last;
    bool stack_changed = false;
    for (; since > 0 && !Moved(at(since - 1), at(since)); --since) {
      // The first change may be the rank's last step into where it is stuck.
      if (since + 1 >= last) stack_changed |= !SameStack(at(since - 1), at(since));
    }
    evidence.moving = since == last;
    evidence.settled_ns = NewestNs(at(last - 1).records);
    evidence.still_seconds = LastLook().seconds - snapshot_.looks[since].seconds;
    const size_t recent = std::max(since, last < 2 ? 0 : last - 2);
    if (ReportedProgress(at(last - 1), at(last))) {
      evidence.work = "still reporting progress";
    } else if (evidence.moving) {
      evidence.work = "still issuing collectives";
    } else {
      MeasureWork(at(recent), at(last), stack_changed, evidence);
    }
  }
}

// Nobody can finish an all_reduce that a member has not entered, unless that member was dumped
// earlier. The last one is exempt, since gloo retires an operation that times out.
void Evidence::MarkStaleDumps() {
  for (const GroupSummary& table : tables_) {
    if (table.group.misnumbered || table.group.unconfirmed) continue;
    for (const CollectiveRow& row : table.rows) {
      if (row.missing.empty() || row.finished.empty() || !NeedsEveryMember(*row.calls.front().call))
        continue;
      if (&row == &table.rows.back() && table.group.backend == "gloo") continue;
      for (const Rank rank : (row.missing & world_).ToVector()) ranks_[rank].stale = true;
    }
  }
}

const RankCollectives* Evidence::WithCallSites(Rank rank) const {
  const auto fetched = std::ranges::find(snapshot_.with_call_sites, rank, &RankCollectives::rank);
  return fetched != snapshot_.with_call_sites.end() ? &*fetched : ranks_[rank].records;
}

const Stack* Evidence::CallSite(Rank rank, const ProcessGroup& group, int64_t sequence,
                                bool p2p) const {
  const RankCollectives* records = WithCallSites(rank);
  if (records == nullptr) return nullptr;
  for (const CollectiveRecord& record : records->records) {
    if (record.sequence == sequence && record.site != kNoSite &&
        records->calls[record.call].p2p == p2p && SameGroup(records->groups[record.group], group)) {
      return &records->sites[record.site];
    }
  }
  return nullptr;
}

std::string Evidence::Name(const RankSet& ranks) const {
  return Describe(ranks, LastLook().directory);
}

}  // namespace hangscope
