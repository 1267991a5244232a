// All that `status` shows.
#pragma once

#include "collector/gather/live/live_job.h"

namespace hangscope {

struct JobStatus {
  struct ListedWorld {
    World world;
    RankDirectory directory;
    std::map<Rank, std::vector<ProcessInfo>> helpers;
  };

  std::string job;
  std::string broker;
  size_t hosts = 0;
  int64_t malformed_messages = 0;
  std::vector<ListedWorld> worlds;  // the main one first; it is there even if it is empty
  std::vector<ListedWorld> parts;
  std::vector<PlacedRank> others;  // processes that are no rank, and run under none
  std::vector<ListedHandler> handlers;
  std::vector<HostDevices> devices;
  std::vector<StepHistory> steps;  // of a few ranks of the first world
  std::vector<Unanswered> unreachable;
};

// With chosen ranks or a chosen world, only those. Throws Error.
JobStatus GatherStatus(LiveJob& job);

}  // namespace hangscope
