// Takes the looks that a monitor asks for, and keeps the snapshot and its verdict.
#pragma once

#include "collector/gather/live/live_job.h"
#include "collector/monitor/monitor.h"

namespace hangscope {

class Observer {
 public:
  struct Options {
    bool lasting = false;    // it keeps only the last few looks
    bool may_pause = false;  // a thread, and only in a job without PyTorch's records
    bool locals = false;     // it reads variables
  };

  Observer(LiveJob& job, Monitor& monitor) : Observer(job, monitor, {}) {}
  Observer(LiveJob& job, Monitor& monitor, Options options)
      : job_(job), monitor_(monitor), options_(options) {}

  // Returns the actions that are left for the caller. Throws Error.
  Actions Step(const Event& event);
  // Asks, and looks until the verdict is settled: about a second for a healthy job, and a few for
  // one that is not. Then adds the details. Throws Error.
  void LookUntilSettled();

  // These add to the verdict on the ranks that it is about. The job may have ended meanwhile, and
  // the verdict then stands without them.
  void AddDetails();
  // Whether the run before has died in the same way.
  void SetRepeats(bool repeats);
  void AddProfiles(Duration duration);

  const Snapshot& Seen() const { return snapshot_; }
  const Verdict& LastVerdict() const { return verdict_; }
  // How long LookUntilSettled has slept, which benchmarks leave out.
  Duration Paused() const { return paused_; }

 private:
  void Forget();
  // For a job without records: finds, for the next look, which ranks stay on one line.
  void Sample();
  void TakeLook();
  // `afresh` forgets the looks so far. Otherwise the last of them is the first of the failure.
  void ExamineFailure(bool afresh);
  // Fetches what the checks that are unknown ask for.
  void SettleChecks();
  // Asks the devices and NCCL, which costs the job a little, only where they could tell something.
  void AskBeneath();
  // Through the accused ranks' own threads and helpers, to whoever holds what those wait for.
  void FollowWaits(double least_seconds);
  void AddHistories(const RankSet& also);
  void AddRecords(RankSet ranks, Look& look);
  void Rejudge() {
    verdict_ = {};  // First, which halves the peak.
    verdict_ = Judge(snapshot_);
  }

  LiveJob& job_;
  Monitor& monitor_;
  const Options options_;
  Instant start_ = Clock::now();
  Snapshot snapshot_{.live = true, .knocks = std::vector<KnockAnswer>()};
  Verdict verdict_;
  RankSet sampled_;
  RankSet parked_;
  Instant knocked_at_;
  Instant clocks_due_;
  Duration paused_{};
};

}  // namespace hangscope
