// The state of a job's ranks, as far as heartbeats tell it.
#pragma once

#include <string>

#include "schemas/snapshot/rank_directory.h"
#include "schemas/snapshot/worlds.h"

namespace hangscope {

struct Pulse {
  std::string job;
  Rank world_size = 0;
  Worlds worlds;
  RankSet moving;
  RankSet idle;  // stopped and exited ranks too
  RankSet stopped;
  RankSet exited;
  RankSet failed;
  RankSet unheard;  // they have been heard before
  bool asked_to_end = false;
  RankSet pausing;
  bool has_ray_driver = false;
  bool has_ray_node = false;
  int64_t first_failure_ns = INT64_MAX;  // on the broker's clock

  void Add(Rank rank, const ProcessInfo& process, bool is_idle, bool heard);
  // Whether it is of the job that a launcher has named, if one has.
  bool IsOf(const std::optional<std::string>& launchers_job) const;
  // Whether every world of an earlier pulse has been replaced, or restarted.
  bool Succeeds(const Pulse& earlier) const;
  RankSet Known() const { return moving | idle | unheard; }
};

// Whether the ranks keep their numbers, with at most new worlds after them.
bool KeepRanks(const Worlds& before, const Worlds& after);

}  // namespace hangscope
