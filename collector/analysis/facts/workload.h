// How the ranks of a job that moves spend their steps.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "schemas/payloads/steps.h"

namespace hangscope {

inline bool IsBreak(const Spot& spot) {
  return spot.phase == Phase::kEvaluation || spot.phase == Phase::kCheckpoint;
}

// They add up to 1, or to 0 without samples.
using SpotShares = std::map<Spot, double>;

// Over several steps. All but the first two are shares of their time.
struct Workload {
  double seconds = 0;
  double step_seconds = 0;
  double work = 0;   // neither waiting for other ranks nor for a core
  double noise = 0;  // its standard error
  double waiting = 0;
  double collecting = 0;
  double starved = 0;
  bool by_idle_time = false;  // all that is known is when it had nothing pending
  // These two only of a few ranks.
  SpotShares spots;
  Timeline timeline;
};

// A rank's latest samples, however few.
struct Glimpse {
  double samples = 0;
  SpotShares spots;
};

// Between one meeting of some ranks and the next. Only differences between ranks mean anything.
struct Rounds {
  std::vector<int64_t> cuts_ns;             // one more than there are rounds
  std::map<Rank, std::vector<float>> work;  // seconds in each
};

// A rank that comes after its peers throughout, and hardly ever waits.
struct Lateness {
  size_t count = 0;
  double mean_seconds = 0;
  double span_seconds = 0;
  double share = 0;  // of its peers' time
  RankSet peers;
  bool timed = false;  // on the GPUs
  // By samples: it is meant to be late or nobody waits, and the late ranks that it may wait for.
  bool harmless = false;
  RankSet may_wait_for;
};

struct Slowdown {
  int64_t compared_from_ns = 0;
  int64_t since_ns = 0;
  int64_t since_step = 0;
  double seconds = 0;  // that it has lasted
  double step_seconds_before = 0;
  double step_seconds = 0;
};

// Of one world.
struct Trend {
  std::span<const StepHistory> histories;  // those that have steps lie among these
  Rank first_rank = 0;                     // of its world
  int64_t step = 0;                        // of the rank that has done the fewest
  bool reported = false;
  double step_seconds = 0;  // of late; 0 if unknown
  // The most time that a rank has lately spent waiting or collecting garbage, as a share.
  double lost_share = 0;
  std::optional<Slowdown> slowdown;
};

// The ranks that have the same part to play, for each stage in turn.
using Pipeline = std::vector<RankSet>;

}  // namespace hangscope
