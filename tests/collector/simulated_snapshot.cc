#include "tests/collector/simulated_snapshot.h"

#include <numeric>

namespace hangscope::simulator {
namespace {

int64_t WallNsOf(double second) {
  return kStartNs + static_cast<int64_t>(second * 1e9);
}

void ForEachRecords(Snapshot& snapshot, const std::function<void(RankCollectives&)>& change) {
  for (Look& look : snapshot.looks) std::ranges::for_each(look.collectives, change);
}

}  // namespace

Schedule FlatSchedule(Rank ranks) {
  Schedule schedule = MeshSchedule(2);  // for its calls and their stacks
  schedule.groups = {{"0", "nccl", "", RankSet::FirstN(ranks)}};
  const auto call = static_cast<uint32_t>(schedule.calls.size() - 1);
  schedule.step.assign(ranks, {{0, call, call}});
  return schedule;
}

Look LookAt(const Simulation& simulation, double second, const Gaps& gaps, bool live) {
  const int64_t now_ns = WallNsOf(second);
  Look look{.seconds = second, .unheard = gaps.unheard};
  for (Rank rank = 0; rank < simulation.WorldSize(); ++rank) {
    const ProcessInfo info = simulation.InfoOf(rank);
    if (live) look.directory[rank] = {.info = info, .host = "node" + std::to_string(rank)};
    if (gaps.unheard.Contains(rank)) continue;
    if (live && !info.Exited() && !gaps.without_stacks.Contains(rank)) {
      look.stacks.push_back({{rank}, simulation.StackOf(rank, now_ns)});
      look.activity.push_back(simulation.ActivityOf(rank, now_ns));
    }
    if (info.joined && info.state == ProcessState::kAlive && !gaps.without_records.Contains(rank)) {
      look.collectives.push_back(simulation.RecordsOf(rank, {}, now_ns));
      if (!live) look.collectives.back().taken_ns = 0;
    } else if (!live) {
      look.unheard.Add(rank);
    }
  }
  return look;
}

Snapshot LiveSnapshot(const Simulation& simulation, const Gaps& gaps) {
  Snapshot snapshot{.world_size = simulation.WorldSize(), .live = true};
  for (int second = 0; second < 4; ++second)
    snapshot.looks.push_back(LookAt(simulation, second, gaps));
  snapshot.history = {{{UINT32_MAX, 0, RankSet::FirstN(kRankLimit), 60, 60}}};
  snapshot.knocks = {{KnockAnswer{KnockAnswer::kNoAnswer}}};
  return snapshot;
}

Snapshot SavedSnapshot(const Simulation& simulation, const Gaps& gaps) {
  return {.world_size = simulation.WorldSize(), .looks = {LookAt(simulation, 0, gaps, false)}};
}

void ChangeProcess(Snapshot& snapshot, Rank rank, const std::function<void(ProcessInfo&)>& change) {
  for (Look& look : snapshot.looks) change(look.directory.at(rank).info);
}

void ChangeActivity(Snapshot& snapshot, Rank rank,
                    const std::function<void(Activity&, int64_t)>& change) {
  for (Look& look : snapshot.looks) {
    for (Activity& activity : look.activity) {
      if (activity.rank == rank) change(activity, WallNsOf(look.seconds) - kStartNs);
    }
  }
}

void SetStack(Snapshot& snapshot, Rank rank, const Stack& innermost) {
  for (Look& look : snapshot.looks) {
    for (StackGroup& group : look.stacks) {
      if (group.ranks.Contains(rank)) group.frames = TrainingStack(innermost);
    }
  }
}

void UseGloo(Snapshot& snapshot) {
  ForEachRecords(snapshot, [](RankCollectives& records) {
    for (ProcessGroup& group : records.groups) group.backend = "gloo";
  });
  for (Look& look : snapshot.looks) {
    for (Activity& activity : look.activity) activity.cpu_ns *= activity.page_faults > 0 ? 1 : 0;
  }
}

void DropRecords(Snapshot& snapshot, const RankSet& sampled) {
  for (Look& look : snapshot.looks) {
    look.collectives.clear();
    for (auto& [rank, placed] : look.directory) placed.info.joined = false;
    for (const Activity& activity : look.activity) {
      if (!sampled.Contains(activity.rank)) continue;
      look.sampled.Add(activity.rank);
      if (activity.page_faults == 0) look.parked.Add(activity.rank);
    }
  }
}

void BatchTransfers(Snapshot& snapshot) {
  ForEachRecords(snapshot, [](RankCollectives& rank) {
    auto& records = rank.records;
    auto open = std::ranges::find(records, false, &CollectiveRecord::Finished);
    const auto is_transfer = [&](auto record) { return rank.calls[record->call].p2p; };
    for (; open != records.end() && open != records.begin() && is_transfer(open) &&
           is_transfer(open - 1) && open->group == open[-1].group;
         --open) {
      open[-1].progress = Progress::kEntered;
      open[-1].finished_ns = 0;
    }
  });
}

void TimeOut(Snapshot& snapshot, Rank rank) {
  const int64_t now_ns = WallNsOf(snapshot.looks.back().seconds);
  snapshot.looks.back().directory.at(rank).info.ending = {
      .time_ns = now_ns,
      .cause_ns = now_ns,
      .exceptions = {{"DistBackendError", "timed out"}},
      .announced = true};
}

void Renumber(Snapshot& snapshot, const std::vector<Rank>& numbers) {
  const auto renumber = [&](RankSet& set) {
    std::vector<Rank> ranks = set.ToVector();
    for (Rank& rank : ranks) rank = numbers[rank];
    set = RankSet::Of(std::move(ranks));
  };
  ForEachRecords(snapshot, [&](RankCollectives& records) {
    records.rank = numbers[records.rank];
    for (ProcessGroup& group : records.groups) renumber(group.members);
    for (Call& call : records.calls)
      call.peer = call.peer == kNoPeer ? kNoPeer : numbers[call.peer];
  });
  for (Look& look : snapshot.looks) {
    for (RankSet* set : {&look.unheard, &look.sampled, &look.parked}) renumber(*set);
    for (StackGroup& group : look.stacks) renumber(group.ranks);
    for (Activity& activity : look.activity) activity.rank = numbers[activity.rank];
    for (auto& [rank, placed] : std::exchange(look.directory, {}))
      look.directory[numbers[rank]] = placed;
  }
}

Snapshot Combined(Snapshot first, Snapshot second) {
  std::vector<Rank> numbers(second.world_size);
  std::iota(numbers.begin(), numbers.end(), first.world_size);
  Renumber(second, numbers);
  ForEachRecords(second, [](RankCollectives& records) {
    for (ProcessGroup& group : records.groups) group.name += "b";
  });
  first.world_size += second.world_size;
  for (size_t i = 0; i < first.looks.size(); ++i) {
    Look& look = first.looks[i];
    Look& other = second.looks[i];
    for (auto& [rank, placed] : other.directory) placed.host += "b";
    look.directory.merge(other.directory);
    look.unheard |= other.unheard;
    std::ranges::move(other.stacks, std::back_inserter(look.stacks));
    std::ranges::move(other.activity, std::back_inserter(look.activity));
    std::ranges::move(other.collectives, std::back_inserter(look.collectives));
  }
  return first;
}

}  // namespace hangscope::simulator
