// Snapshots of a simulated job, as the collector would gather them, and ways to vary them.
#pragma once

#include <functional>

#include "collector/report/words/diagnosis.h"
#include "tests/matchers.h"
#include "tools/simulator/simulation.h"

namespace hangscope::simulator {

inline constexpr int64_t kStartNs = 1'800'000'000'000'000'000;

struct Gaps {
  RankSet unheard;
  RankSet without_records;
  RankSet without_stacks;
};

// Every step is one all_reduce of all ranks.
Schedule FlatSchedule(Rank ranks);

Look LookAt(const Simulation& simulation, double second, const Gaps& gaps = {}, bool live = true);
// Four looks, whose findings a monitor has followed for a minute. Silent hosts are down.
Snapshot LiveSnapshot(const Simulation& simulation, const Gaps& gaps = {});
Snapshot SavedSnapshot(const Simulation& simulation, const Gaps& gaps = {});

// These change every look.
void ChangeProcess(Snapshot& snapshot, Rank rank, const std::function<void(ProcessInfo&)>& change);
// `change` gets the look's time in nanoseconds too.
void ChangeActivity(Snapshot& snapshot, Rank rank,
                    const std::function<void(Activity&, int64_t)>& change);
// `innermost` goes on top of the training loop.
void SetStack(Snapshot& snapshot, Rank rank, const Stack& innermost);
// Waits sleep, and records say gloo.
void UseGloo(Snapshot& snapshot);
// As under MPI. Only those in `sampled` have given samples, and those that work were seen to move.
void DropRecords(Snapshot& snapshot, const RankSet& sampled);
// Transfers that follow one another end together, as those of batch_isend_irecv do.
void BatchTransfers(Snapshot& snapshot);
// It fails at the last look, with an error of the backend's.
void TimeOut(Snapshot& snapshot, Rank rank);

// Rank r becomes `numbers[r]`.
void Renumber(Snapshot& snapshot, const std::vector<Rank>& numbers);
// One job of two that share no group. The second's ranks follow the first's.
Snapshot Combined(Snapshot first, Snapshot second);

}  // namespace hangscope::simulator
