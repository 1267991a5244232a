// One handler for each command. It runs on a thread of its own, is given the ranks that were asked
// for, and returns by the answer's deadline.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "broker/client/answer.h"
#include "rank_agent/agent/processes/process_tracker.h"
#include "schemas/payloads/devices.h"

namespace hangscope {

class HistoryKeeper;

struct Work {
  std::shared_ptr<Answer> answer;
  ProcessTracker& tracker;
  HistoryKeeper& histories;
  std::shared_ptr<const ProcessTracker::View> view;
  std::vector<LocalRank> ranks;
};

void HandlePing(const Work& work);
void HandleProcesses(const Work& work);
void HandleKnock(const Work& work);
void HandleRelease(const Work& work);
void HandleLook(const Work& work);
void HandleStacks(const Work& work);
void HandleCollectives(const Work& work);
void HandleCloseUp(const Work& work);
void HandleHolders(const Work& work);
void HandleDetails(const Work& work);
void HandleProfile(const Work& work);
void HandleHistory(const Work& work);
void HandleDevices(const Work& work);
void HandleRas(const Work& work);
void HandleTerminate(const Work& work);
// As they were last read for a request. Their ranks are pids.
std::vector<Gpu> LastGpusRead();
// Notes the devices' state as the job begins, and from then on their errors. It is called again as
// ranks begin to work, since a GPU that is lost no longer says whose it is.
void WatchDevices(const std::vector<ProcessInfo>& processes);

// Finds the handler, runs it and finishes the answer. Never throws.
void Dispatch(const std::shared_ptr<Answer>& answer, ProcessTracker& tracker,
              HistoryKeeper& histories);

// Runs `task` for all ranks at once, so that one that blocks costs only its own answer. Returns the
// ranks whose task threw or missed the deadline. A late task is left running, so it must own what
// it uses.
std::vector<Unanswered> ForEachRank(const Work& work,
                                    const std::function<void(const LocalRank&)>& task);
// The same, for tasks that send their own parts.
void AnswerForEachRank(const Work& work, const std::function<void(const LocalRank&)>& task);
void Decline(const Work& work, const std::vector<Unanswered>& unanswered);
// For ForEachRank's tasks.
void RequireLiving(const LocalRank& rank);

}  // namespace hangscope
