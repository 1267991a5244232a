#include "rank_agent/agent/processes/lost_hooks.h"

#include <fmt/core.h>

#include <algorithm>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/rank_finder.h"
#include "schemas/base/clock.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

// The hooks load it before they let a group be made.
bool LacksProbe(pid_t pid) {
  const std::string maps = ReadFile(ProcPath(pid, "maps"), 64 << 20).value_or("");
  return maps.find("[stack]") != maps.npos && maps.find("/libhangscope.so") == maps.npos;
}

}  // namespace

void WarnOfLostHooks(const std::vector<ProcessInfo>& ranks) {
  static Instant next_check;
  if (Clock::now() < next_check) return;
  next_check = Clock::now() + std::chrono::seconds(3);
  // One script starts them all, so one rank speaks for the job.
  const auto first = std::ranges::find_if(ranks, [](const ProcessInfo& one) {
    return one.role == Role::kRank && one.memberships.back().rank == 0 &&
           one.state == ProcessState::kAlive;
  });
  if (first == ranks.end() || first->joined || !first->python || !HasProcessGroup(first->pid) ||
      !LacksProbe(first->pid))
    return;
  next_check = Instant::max();
  Warn(
      "rank 0 runs without our hooks, so only its stacks are watched, and not its collectives or "
      "exceptions: write PYTHONPATH=DIR:$PYTHONPATH, and run Python without -I, -E or -S");
}

}  // namespace hangscope
