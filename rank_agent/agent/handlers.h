// One handler for each command. It runs on a thread of its own, is given the ranks that were asked
// for, and returns by the answer's deadline.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "broker/client/answer.h"
#include "rank_agent/agent/processes/rank_tracker.h"

namespace hangscope {

struct Work {
  std::shared_ptr<Answer> answer;
  RankTracker& tracker;
  std::vector<LocalRank> ranks;
};

void HandleStacks(const Work& work);
void HandleCollectives(const Work& work);
void HandleProfile(const Work& work);
void HandleDevices(const Work& work);
// Notes the devices' state as the job begins, and from then on their errors.
void WatchDevices();

// Finds the handler, runs it and finishes the answer. Never throws.
void Dispatch(const std::shared_ptr<Answer>& answer, RankTracker& tracker);

// Runs `task` for all ranks at once, so that one that blocks costs only its own answer. A rank
// whose task throws or misses the deadline is declined. A late task is left running, so it must own
// what it uses.
// `on_slow` is called if some are not done within a moment.
void ForEachRank(const Work& work, const std::function<void(const LocalRank&)>& task,
                 const std::function<void()>& on_slow = {});

}  // namespace hangscope
