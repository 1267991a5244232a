// The state of the main world's ranks, as far as heartbeats tell it.
#pragma once

#include <string>

#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

struct Pulse {
  std::string job;
  Rank world_size = 0;
  int32_t attempt = 0;  // the lowest incarnation
  RankSet moving;
  RankSet idle;  // stopped and exited ranks too
  RankSet stopped;
  RankSet exited;
  RankSet failed;
  RankSet unheard;  // they have been heard before
  bool asked_to_end = false;
  RankSet pausing;
  std::string world;                     // its identity
  int64_t first_failure_ns = INT64_MAX;  // on the broker's clock

  void Add(Rank rank, const ProcessInfo& process, bool is_idle, bool heard);
  // Whether it is of the job that a launcher has named, if one has.
  bool IsOf(const std::optional<std::string>& launchers_job) const;
  RankSet Known() const { return moving | idle | unheard; }
};

}  // namespace hangscope
