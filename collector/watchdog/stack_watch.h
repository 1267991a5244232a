// Watches a job that has no records of its collectives, as when its ranks have lost our hooks.
// Nothing says when such a job last moved, so a wait counts only while it is being sampled.
#pragma once

#include <algorithm>

#include "collector/gather/live/observer.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

class StackWatch {
 public:
  enum class Ruling { kNothing, kIncident, kPastSlowLimit, kRecovered };

  StackWatch(LiveJob& job, const WatchSettings& settings)
      : observer_(job, true),
        hang_after_(settings.hang_after.value_or(kDefaultHangSeconds)),
        slow_limit_(settings.slow_limit) {}

  void OnPulse(const Pulse& pulse);
  bool WantsLook() const { return wanted_ && Clock::now() >= next_look_; }
  // Takes about a second while ranks wait. Throws Error.
  Ruling Look();
  Observer& Evidence() { return observer_; }

 private:
  bool SomeoneWaits();

  Observer observer_;
  const double hang_after_;
  const double slow_limit_;
  bool has_records_ = false;
  bool wanted_ = false;
  const Duration pause_ = FromSeconds(std::min(hang_after_ / 6, 5.0));
  Instant next_look_ = Clock::now() + pause_;
  // The ranks of the finding that every look has had for `waited_` seconds.
  RankSet implicated_;
  RankSet waiting_;
  double waited_ = 0;
  bool reported_ = false;
  bool past_slow_limit_ = false;
};

}  // namespace hangscope
