// Snapshots of a simulated job, as the collector would gather them.
#pragma once

#include "collector/analysis/diagnosis.h"
#include "tests/matchers.h"
#include "tools/simulator/simulation.h"

namespace hangscope::simulator {

inline constexpr int64_t kStartNs = 1'800'000'000'000'000'000;

struct Gaps {
  RankSet unheard;
  RankSet without_records;
  RankSet without_stacks;
};

inline Look LookAt(const Simulation& simulation, int second, const Gaps& gaps, bool live) {
  const int64_t now_ns = kStartNs + second * 1'000'000'000LL;
  Look look{.seconds = static_cast<double>(second), .unheard = gaps.unheard};
  for (Rank rank = 0; rank < simulation.WorldSize(); ++rank) {
    const ProcessInfo info = simulation.InfoOf(rank);
    if (live) look.directory[rank] = {.info = info, .host = "node" + std::to_string(rank)};
    if (gaps.unheard.Contains(rank)) continue;
    if (live && info.state != ProcessState::kExited && !gaps.without_stacks.Contains(rank)) {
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

inline Snapshot LiveSnapshot(const Simulation& simulation, const Gaps& gaps = {}) {
  Snapshot snapshot{.world_size = simulation.WorldSize(), .live = true};
  for (int second = 0; second < 4; ++second)
    snapshot.looks.push_back(LookAt(simulation, second, gaps, true));
  return snapshot;
}

inline Snapshot SavedSnapshot(const Simulation& simulation, const Gaps& gaps = {}) {
  return {.world_size = simulation.WorldSize(), .looks = {LookAt(simulation, 0, gaps, false)}};
}

inline RankSet Blamed(const Diagnosis& diagnosis) {
  RankSet ranks;
  for (const Finding& finding : diagnosis.findings) ranks |= finding.culprits;
  return ranks;
}

}  // namespace hangscope::simulator
