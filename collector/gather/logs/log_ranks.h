// Works out global ranks from what logs give in their place: local ranks, Slurm's tasks and labels.
#pragma once

#include "collector/gather/logs/log_events.h"

namespace hangscope {

class LogRanks {
 public:
  explicit LogRanks(const LogEvents& events);

  // -1 if the logs do not tell.
  Rank Of(const Speaker::Key& key, const Speaker& speaker) const;
  Rank Of(const Exit& exit) const {
    return exit.rank >= 0 ? exit.rank : Of(exit.node, exit.local_rank, exit.task);
  }
  bool HaveOneLauncher() const {
    return bases_.size() == 1 && bases_.begin()->second == RankSet{0};
  }
  // The rank of each launcher's local rank 0.
  const std::map<Node, RankSet>& Bases() const { return bases_; }

 private:
  Rank Of(const Node& node, int32_t local_rank, int32_t task) const;

  bool tasks_are_ranks_;
  std::map<std::pair<Node, std::string>, RankSet> labelled_;
  std::map<Node, RankSet> bases_;
};

}  // namespace hangscope
