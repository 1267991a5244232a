// Where each rank of one world runs, for looking up by rank.
#pragma once

#include <map>
#include <string>

#include "schemas/base/clock_offset.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

struct PlacedRank {
  ProcessInfo info;
  std::string host;
  int64_t heard_ms_ago = 0;
  ClockOffset clock;
  HANGSCOPE_ROW(info, host, heard_ms_ago, clock)
};

using RankDirectory = std::map<Rank, PlacedRank>;

struct World {
  Rank size = 0;
  std::string store;  // as in Membership
  int32_t attempt = 0;
  HANGSCOPE_MAP(size, store, attempt)
};

}  // namespace hangscope
