// Where a profile's time goes: by step, phase, line and collective.
#pragma once

#include <optional>

#include "collector/analysis/profile/gpu_time.h"
#include "collector/analysis/profile/meetings.h"
#include "collector/analysis/sources/spot_shares.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

// Its main thread's, with a sample for each stretch that it spent in one way.
Timeline TimelineOf(const RankProfile& profile, const std::vector<Stay>& stays, int64_t start_ns);
SpotShares SharesWithin(const Timeline& timeline, Interval window);

// One rank's steps in a window.
struct WindowSteps {
  Interval whole;      // that which whole steps cover, or else the window
  double count = 0;    // in that
  double seconds = 0;  // of each; 0 if it has no steps, even before the window
};
// `ends` are those of its rounds.
WindowSteps StepsWithin(const std::vector<int64_t>& ends, const Timeline& timeline,
                        Interval window);

// The collectives of one operation and group, on one rank. These are totals until they are divided.
struct Traffic {
  double calls = 0;
  double bytes = 0;
  double timed_bytes = 0;
  double seconds = 0;     // in which any of those was on its way
  bool exact = true;      // or else that is how long the rank went on to wait
  double bus_factor = 1;  // see Bandwidth
};
using TrafficByCall = std::map<std::pair<std::string, std::string>, Traffic>;  // operation, group
TrafficByCall TrafficOf(const RankCollectives& records, const Timeline& timeline, Interval window);

// The mean of the ranks.
struct StepProfile {
  double step_seconds = 0;  // 0 if no steps were found
  double steps = 0;         // whole ones in the window
  SpotShares spots;
  std::optional<double> exposed;  // the share of communication that nothing overlaps
  TrafficByCall traffic;          // in each step, or else in each second
};

class StepProfiler {
 public:
  void Add(const WindowSteps& steps, const SpotShares& spots, std::optional<double> exposed,
           const TrafficByCall& traffic);
  StepProfile Mean() const;

 private:
  StepProfile sum_;
  double with_steps_ = 0;
  double with_spots_ = 0;
  double with_exposed_ = 0;
  std::map<TrafficByCall::key_type, double> callers_;
};

}  // namespace hangscope
