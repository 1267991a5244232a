// Builds a snapshot of a live job, look by look.
#pragma once

#include "collector/analysis/diagnosis.h"
#include "collector/gather/live/live_job.h"

namespace hangscope {

class Observer {
 public:
  // One that is `unattended` keeps only the last few looks. Only one that `may_pause` ever pauses a
  // thread, and only in a job without PyTorch's records.
  Observer(LiveJob& job, bool unattended, bool may_pause = false)
      : job_(job), unattended_(unattended), may_pause_(may_pause) {}

  // Throws Error.
  void TakeLook();
  // For a job without records: finds, for the next look, which ranks stay on one line.
  void SampleUntil(Instant end);
  // Looks until the analysis is sure, or time is up: about a second for a healthy job, and a few
  // for one that is not. Then adds the details. Throws Error.
  void LookUntilSure();

  // Details on the ranks that the findings are about. The job may have ended meanwhile, and the
  // verdict then stands without them.
  void AddCloseUps();
  void AddDevices();
  void AddCallSites();
  void AddProfiles(Duration duration);
  // All of those that the findings call for.
  void AddDetails();
  // Holds the verdict to this limit, unless it is of a wait that can never end by itself.
  void ApplyHangAfter(std::optional<double> seconds);

  // For the settings in it; call Rejudge after changing them.
  Snapshot& Seen() { return snapshot_; }
  const Diagnosis& Verdict() const { return diagnosis_; }
  void Rejudge() { diagnosis_ = Diagnose(snapshot_); }
  // How long LookUntilSure has slept, which benchmarks leave out.
  Duration Paused() const { return paused_; }

 private:
  LiveJob& job_;
  const bool unattended_;
  const bool may_pause_;
  const Instant start_ = Clock::now();
  Snapshot snapshot_{.live = true};
  Diagnosis diagnosis_;
  RankSet in_full_;
  RankSet sampled_;
  RankSet parked_;
  Duration paused_{};
};

}  // namespace hangscope
