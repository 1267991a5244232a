// Compares the looks: who has moved, and who works. This is the one definition of working.
#include <algorithm>

#include "collector/analysis/sources/frames.h"
#include "collector/analysis/sources/sources.h"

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
  bool joins_thread = false;
};

std::vector<Sighting> SightingsOf(const Look& look, Rank world_size) {
  std::vector<Sighting> sightings(world_size);
  const RankSet world = RankSet::FirstN(world_size);
  for (const StackGroup& group : look.stacks) {
    // The rules need Python's frames, or else records and the frames of a program without Python.
    if (!group.note.empty() && (look.collectives.empty() || !IsNativeProgram(group.frames)))
      continue;
    for (const Rank rank : (group.ranks & world).ToVector()) sightings[rank].stack = &group.frames;
    for (const ThreadState& state : group.states) {
      if (state.target.kind != Resource::kThread) continue;
      for (const Rank rank : (state.ranks & world).ToVector()) sightings[rank].joins_thread = true;
    }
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
  const Stack* stack = sighting.stack;
  if (stack != nullptr && InDeviceWait(*stack)) return true;
  if (stack != nullptr && IsNativeProgram(*stack)) return !OutsideCommunication(*stack);
  if (sighting.records == nullptr) return stack != nullptr && InCommunication(*stack);
  return std::ranges::any_of(sighting.records->groups,
                             [](const ProcessGroup& group) { return TraitsOf(group).waits_spin; });
}

double AtLeast(double least, double rate) {
  return rate >= least ? rate : 0;
}

class WorkReader {
 public:
  WorkReader(const Snapshot& snapshot, Facts& facts) : snapshot_(snapshot), facts_(facts) {
    looks_.reserve(snapshot.looks.size());
    for (const Look& look : snapshot.looks)
      looks_.push_back(SightingsOf(look, snapshot.world_size));
  }

  void Run() {
    for (Rank rank = 0; rank < snapshot_.world_size; ++rank) {
      RankFacts& its = facts_.ranks[rank];
      its.activity = looks_.back()[rank].activity;
      for (const std::vector<Sighting>& look : looks_) {
        if (look[rank].stack != nullptr) its.stack = look[rank].stack;
      }
      if (looks_.size() > 1) Compare(rank);
    }
    // What one sends another receives, while a logger's bytes leave the job.
    facts_.transferring = receiving_.empty() ? RankSet() : receiving_ | sending_;
    for (const Rank rank : (sending_ - facts_.transferring).ToVector())
      facts_.ranks[rank].work.network_bytes = 0;
    facts_.working.yes =
        facts_.Where(facts_.world, [](const RankFacts& its) { return its.work != WorkSigns(); });
    facts_.working.no = measured_ - facts_.working.yes - facts_.spinning;
  }

 private:
  bool AnsweredLate(Rank rank) const {
    const size_t last = looks_.size() - 1;
    const RankDirectory& before = snapshot_.looks[last - 1].directory;
    const bool just_joined = facts_.joined.Contains(rank) && facts_[rank].records == nullptr &&
                             before.contains(rank) && !before.at(rank).info.joined;
    const auto has_stack = [&](size_t look) { return looks_[look][rank].stack != nullptr; };
    const bool lost_stack =
        !has_stack(last) && (has_stack(last - 1) || (last > 1 && has_stack(last - 2)));
    // With nothing to compare them to, they look like progress.
    const bool new_records =
        facts_[rank].records != nullptr && looks_[last - 1][rank].records == nullptr;
    return (just_joined || lost_stack || new_records) && !facts_.exited.Contains(rank) &&
           !facts_.unheard.Contains(rank);
  }

  void Compare(Rank rank) {
    RankFacts& its = facts_.ranks[rank];
    const auto at = [&](size_t look) -> const Sighting& { return looks_[look][rank]; };
    const size_t last = looks_.size() - 1;
    if (AnsweredLate(rank)) facts_.stale.Add(rank);
    size_t since = last;
    for (; since > 0 && !Moved(at(since - 1), at(since)); --since) {
      // The first change may be the rank's last step into where it is stuck.
      if (since + 1 >= last) its.work.changing_stack |= !SameStack(at(since - 1), at(since));
    }
    its.settled_ns = NewestNs(at(last - 1).records);
    its.still_seconds = snapshot_.looks[last].seconds - snapshot_.looks[since].seconds;
    if (since == last) {
      facts_.moving.Add(rank);
      (ReportedProgress(at(last - 1), at(last)) ? its.work.reporting : its.work.issuing) = true;
      return;
    }
    const Look& look = snapshot_.looks[last];
    its.work.changing_stack |= look.sampled.Contains(rank) && !look.parked.Contains(rank);
    Measure(rank, at(std::max(since, last < 2 ? 0 : last - 2)), at(last));
    // These can wait on a file server or a compiler's pool for minutes. A job may run within an
    // import, though, so that counts only until it has joined.
    if (const Stack* stack = at(last).stack; stack != nullptr && !InCommunication(*stack)) {
      its.work.importing = at(last).records == nullptr && InImport(*stack);
      its.work.compiling = InCompiler(*stack);
    }
  }

  void Measure(Rank rank, const Sighting& first, const Sighting& last) {
    if (first.activity == nullptr || last.activity == nullptr ||
        last.activity->taken_ns <= first.activity->taken_ns)
      return;
    measured_.Add(rank);
    const auto rate = [&](int64_t Activity::*total) {
      return 1e9 * static_cast<double>(last.activity->*total - first.activity->*total) /
             static_cast<double>(last.activity->taken_ns - first.activity->taken_ns);
    };
    const auto cores = [&](int64_t Activity::*total) {
      return AtLeast(kWorkingCpuShare, rate(total) / 1e9);
    };
    WorkSigns& work = facts_.ranks[rank].work;
    // Spinning touches no new memory; nearly all real work does.
    if (cores(&Activity::cpu_ns) > 0 && MaySpin(last) && !work.changing_stack &&
        rate(&Activity::page_faults) < kWorkingFaultsPerSecond) {
      facts_.spinning.Add(rank);
    } else {
      work.cores = cores(&Activity::cpu_ns);
    }
    work.children_cores = cores(&Activity::children_cpu_ns);

    const double received = rate(&Activity::received_bytes);
    const double sent = rate(&Activity::sent_bytes);
    if (last.stack != nullptr && InCommunication(*last.stack)) {
      work.io_bytes = AtLeast(kWorkingBytesPerSecond, rate(&Activity::io_bytes) - sent);
      work.network_bytes = AtLeast(kWorkingBytesPerSecond, std::max(received, sent));
      if (work.network_bytes > 0)
        (received >= kWorkingBytesPerSecond ? receiving_ : sending_).Add(rank);
      return;
    }
    // What other threads send or spin on is the rank's work only if it waits for them to finish.
    const bool delegated =
        last.joins_thread || (last.stack != nullptr && AwaitsOtherThreads(*last.stack));
    const double awaited = rate(&Activity::awaited_bytes);
    // A thread that polls for work sends about as much as it receives.
    if (!delegated && sent - awaited > std::max(8 * received, kWorkingBytesPerSecond / 8))
      facts_.reporting_out.Add(rank);
    work.network_bytes =
        AtLeast(kWorkingBytesPerSecond, delegated ? received + sent : std::max(received, awaited));
    // Over TLS, what is sent counts as written too.
    work.io_bytes =
        AtLeast(kWorkingBytesPerSecond, rate(&Activity::io_bytes) - sent +
                                            (delegated ? rate(&Activity::native_io_bytes) : 0));
    if (first.activity->computing_threads + last.activity->computing_threads == 0) return;
    if (delegated || rate(&Activity::native_page_faults) >= kWorkingFaultsPerSecond) {
      work.native_cores = cores(&Activity::native_cpu_ns);
    } else if (cores(&Activity::native_cpu_ns) > 0) {
      facts_.stirring.Add(rank);
    }
  }

  const Snapshot& snapshot_;
  Facts& facts_;
  std::vector<std::vector<Sighting>> looks_;
  RankSet measured_;
  // Of the ranks that are in communication.
  RankSet receiving_;
  RankSet sending_;
};

}  // namespace

void AddWork(const Snapshot& snapshot, Facts& facts) {
  WorkReader(snapshot, facts).Run();
}

}  // namespace hangscope
