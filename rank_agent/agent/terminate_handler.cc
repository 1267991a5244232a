// The command `terminate`: ends the launcher's job, or only what belongs to one job among several.
#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/launcher_link.h"
#include "rank_agent/ipc/launcher_line.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// Whether something under this launcher goes on without the targets. A driver takes the cluster
// that it has started with it.
bool HasOtherJobs(const Work& work) {
  std::set<pid_t> targets;
  for (const LocalRank& target : work.ranks) targets.insert(target.info.pid);
  const auto goes_on = [&](const auto& entry) {
    const ProcessInfo& info = entry.second.info;
    const bool plain = info.role == Role::kProcess;
    return !plain && !info.Exited() && !targets.contains(info.pid) &&
           !targets.contains(info.parent);
  };
  return std::ranges::any_of(work.view->ranks, goes_on) ||
         std::ranges::any_of(work.view->parts, goes_on);
}

void EndOnly(const std::vector<LocalRank>& targets) {
  const auto signal_all = [&](int signal) {
    for (const LocalRank& target : targets) {
      if (ReadStat(target.info.pid).value_or(ProcessStat{}).start_ticks == target.info.start_ticks)
        kill(target.info.pid, signal);
    }
  };
  signal_all(SIGTERM);
  signal_all(SIGCONT);
  std::this_thread::sleep_for(kTimeToTerminate);
  signal_all(SIGKILL);
}

}  // namespace

void HandleTerminate(const Work& work) {
  if (work.tracker.Attached())
    throw Error("it was attached to, and has no launcher of ours to end it");
  if (Decode<TerminateQuery>(work.answer->Arguments()).spare_others && HasOtherJobs(work)) {
    std::thread(EndOnly, work.ranks).detach();
  } else {
    TellLauncher({AgentNews::kEndTheJob});
  }
  work.answer->Send(work.answer->Ranks(), "");
}

}  // namespace hangscope
