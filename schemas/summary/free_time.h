// How much of its last few seconds a rank has had nothing pending. Whoever holds up a moving job
// has the most.
#pragma once

#include "schemas/payloads/collectives.h"

namespace hangscope {

struct FreeTime {
  float share = 0;
  float seconds = 0;    // that it is measured over
  bool steady = false;  // those span several steps
  // Its peers' recvs stay pending too if they post them ahead, but then so would its own.
  bool both_ways = false;
  bool timed = false;  // on the GPU
  HANGSCOPE_ROW(share, seconds, steady, both_ways, timed)
};

// An end is noticed late unless the GPU has timed it, so this errs towards less.
FreeTime FreeTimeOf(const RankCollectives& rank);

}  // namespace hangscope
