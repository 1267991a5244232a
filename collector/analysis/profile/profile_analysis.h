// The conclusion from all ranks' profiles. It sees each rank twice, first in Meet and then in
// Measure, and keeps a bounded digest in between.
#pragma once

#include "collector/analysis/profile/step_profile.h"
#include "collector/analysis/profile/time_use.h"
#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

// What a trace of torch.profiler's adds, or gives in place of samples.
struct TraceTimes {
  Interval window;
  Shares shares;
  std::optional<GpuTime> gpu;
  ComputeCurve compute;
  SpotShares phases;
  std::vector<int64_t> step_ends;  // as the profiler marked them

  void MoveBack(int64_t offset_ns);
};

struct ProfileConclusion {
  std::vector<RankClass> classes;
  StepProfile steps;
  Verdict verdict;                           // on the job's pace
  std::shared_ptr<const Snapshot> snapshot;  // that it points into
  bool stuck = false;  // a rank waited in one operation for much of the window
  bool met = false;    // some collective was paired across ranks
};

class ProfileAnalysis {
 public:
  ProfileAnalysis(Interval window, size_t rank_count, Worlds worlds = {});

  void Meet(const RankProfile& profile);
  // `times` may be null.
  void Measure(const RankProfile& profile, const TraceTimes* times);
  ProfileConclusion Conclude();

  // Once every rank has been met. They point into this.
  std::vector<Stay> StaysOf(const RankProfile& profile) const;
  bool Overflowed() const { return meetings_.Full(); }

 private:
  void FindStragglersOnce();
  void MeasureSteps(const RankProfile& profile, const TraceTimes* times, Timeline timeline,
                    const TimeUse& use, const ComputeCurve& compute);

  const Interval window_;
  const size_t records_kept_;
  const size_t one_in_;  // of the ranks keeps its samples
  Meetings meetings_;
  const std::shared_ptr<Snapshot> history_;
  std::shared_ptr<Facts> facts_;
  std::vector<Claim> claims_;
  ProfileConclusion conclusion_;
  Classifier classifier_;
  StepProfiler profiler_;
  Rounds computed_;  // by the GPUs
  Shares culprits_shares_;
  Shares peers_shares_;
  size_t peers_ = 0;
};

}  // namespace hangscope
