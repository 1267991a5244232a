// Keeps the history of each rank, always, on a thread of its own. Never destroyed.
#pragma once

#include <map>
#include <mutex>

#include "rank_agent/agent/processes/process_tracker.h"

namespace hangscope {

class RankHistorian;

class HistoryKeeper {
 public:
  [[noreturn]] void Run(ProcessTracker& tracker);
  // Null until the rank has joined a group or reported progress.
  std::shared_ptr<RankHistorian> Of(const LocalRank& rank);

 private:
  // Of CPU time since the last call, that the host has given to anything but the job.
  float ForeignSeconds(const ProcessTracker::View& view);

  std::mutex mutex_;
  std::map<Slot, std::shared_ptr<RankHistorian>> historians_;
  std::optional<int64_t> foreign_ns_;
};

}  // namespace hangscope
