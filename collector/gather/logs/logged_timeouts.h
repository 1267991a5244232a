// Works out from the ranks' timeouts who never arrived.
#pragma once

#include "collector/gather/logs/log_events.h"

namespace hangscope {

struct Timeouts {
  std::map<Rank, Speaker::Timeout> by_rank;
  // In the default group, of those with nothing pending there.
  std::map<Rank, int64_t> last_enqueued;
  RankSet cut_off;  // they failed in communication in another way
};

std::vector<LoggedWait> WaitsOf(const Timeouts& timeouts, const RankSet& world);

}  // namespace hangscope
