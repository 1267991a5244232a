// The watchdog's decisions for one attempt of a job: when to look, and when a diagnosis is worth an
// incident or a notice. It does no I/O and reads no clock.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/gather/live/pulse.h"
#include "schemas/base/clock.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

class Monitor {
 public:
  enum class Ruling { kNothing, kFetchCallSites, kNotice, kIncident };

  explicit Monitor(const WatchSettings& settings)
      : hang_after_(settings.hang_after), slow_limit_(settings.slow_limit) {}

  // The job has been restarted, and needs a new Monitor.
  bool IsAnotherAttempt(const Pulse& pulse) const;
  // Returns whether ranks have just failed, and that needs a verdict of its own.
  bool OnPulse(const Pulse& pulse, Instant now);
  bool WantsLook(Instant now);
  Ruling OnLook(const Diagnosis& diagnosis, Instant now);
  // Lines that need no diagnosis.
  std::vector<std::string> TakeRemarks();

  // For the last ruling: how long the wait has lasted, and whether work has outlasted its limit.
  double Waited() const { return trouble_ ? time_ - trouble_->since : 0; }
  bool Overdue() const { return overdue_; }

 private:
  // Ranks that stopped making progress at one time, and have made none since.
  struct Cohort {
    RankSet ranks;
    double since;
  };
  // Findings that every look since has had.
  struct Trouble {
    RankSet implicated;
    RankSet waiting;
    double since = 0;
    double last_work = 0;
    double quiet_until = 0;  // the last look at which nobody worked
    bool noticed = false;
  };

  void Advance(Instant now);
  void FollowIdleRanks(const Pulse& pulse);
  void FollowUnheardRanks(const Pulse& pulse);
  double IdleSince(const RankSet& ranks) const;
  void LearnPause();
  double HangLimit() const;
  void OnNothingWrong(const Diagnosis& diagnosis);
  Ruling OnStraggler(const Finding& finding);
  Ruling OnTrouble(const Finding& finding, JobState state);

  const std::optional<double> hang_after_;
  const double slow_limit_;

  // Seconds for which we have watched a job that could run. All times below are on this clock.
  double time_ = 0;
  std::optional<Instant> last_event_;
  std::optional<Pulse> pulse_;
  std::vector<Cohort> cohorts_;
  bool has_moved_ = false;

  double last_look_ = -1;
  std::optional<double> next_look_;
  int quick_looks_left_ = 0;
  double allowance_ = 20;  // of looks that nothing but a pause calls for
  double last_clear_ = 0;

  std::optional<Trouble> trouble_;
  double longest_pause_ = 0;
  bool overdue_ = false;
  bool incident_open_ = false;
  bool seems_recovered_ = false;
  bool failed_ = false;
  RankSet reported_mismatch_;
  RankSet last_straggler_;
  RankSet reported_stragglers_;
  bool standstill_noticed_ = false;
  std::optional<double> unheard_since_;
  bool blind_ = false;  // we lost a host while the job went on
  std::vector<std::string> remarks_;
};

}  // namespace hangscope
