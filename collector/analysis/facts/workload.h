// How the ranks of a job that moves spend their steps.
#pragma once

#include <map>
#include <vector>

#include "schemas/payloads/steps.h"

namespace hangscope {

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

// Between one meeting of some ranks and the next. Only differences between ranks mean anything.
struct Rounds {
  std::vector<int64_t> cuts_ns;             // one more than there are rounds
  std::map<Rank, std::vector<float>> work;  // seconds in each
};

// The ranks that have the same part to play, for each stage in turn.
using Pipeline = std::vector<RankSet>;

}  // namespace hangscope
