#include "rank_agent/agent/processes/work_done.h"

#include <utility>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {

Activity MeasureActivity(const LocalRank& rank, ProcessStacks& process, const StackGroup& main) {
  const pid_t pid = rank.info.pid;
  Activity activity{rank.number, Nanoseconds(Clock::now().time_since_epoch())};
  const std::vector<pid_t> python_threads = process.ThreadsInPython();
  for (const pid_t thread : python_threads) {
    const ProcessStat stat = ReadStat(pid, thread).value_or(ProcessStat{});
    // PyTorch's watchdog runs Python to dump its records, as another rank times out.
    if (stat.name.starts_with("pt_nccl_")) continue;
    activity.cpu_ns += stat.cpu_ns;
    activity.page_faults += stat.page_faults;
    activity.io_bytes += ReadIoBytes(pid, thread);
  }
  const ProcessStat whole = ReadStat(pid).value_or(ProcessStat{});
  activity.native_cpu_ns = whole.cpu_ns - activity.cpu_ns;
  activity.native_page_faults = whole.page_faults - activity.page_faults;
  activity.native_io_bytes = ReadIoBytes(pid) - activity.io_bytes;
  activity.wakeups = ReadSleeps(pid, process.ThreadsRead().front().id);
  // A compiler's short-lived children show only in what their parents have reaped.
  activity.children_cpu_ns = whole.reaped_cpu_ns;
  for (const pid_t helper : rank.helpers) {
    const ProcessStat stat = ReadStat(helper).value_or(ProcessStat{});
    activity.children_cpu_ns += stat.cpu_ns + stat.reaped_cpu_ns;
    activity.io_bytes += ReadIoBytes(helper);
  }
  std::vector<pid_t> family;
  if (rank.info.idle) {
    activity.computing_threads = process.ComputingThreads(python_threads);
    (family = rank.helpers).push_back(pid);
  }
  rank.sockets->Measure(family, main.states.empty() ? 0 : main.states[0].target.inode, activity);
  if (rank.probe) {
    activity.reports = rank.probe->Logs().reports;
    activity.step = rank.probe->Logs().step;
  }
  return activity;
}

Usage UsageSinceLastLook(const LocalRank& rank) {
  using Totals = LocalRank::Totals;
  static std::mutex mutex;
  const ProcessStat stat = ReadStat(rank.info.pid).value_or(ProcessStat{});
  const Totals now{stat.AgeNs(), stat.cpu_ns, ReadIoBytes(rank.info.pid)};
  const std::lock_guard lock(mutex);
  const Totals before = std::exchange(*rank.last_look, now);
  // Two looks at once can arrive here in either order.
  const auto exactly = [](int64_t value) {
    return Span{std::max<int64_t>(value, 0), std::max<int64_t>(value, 0)};
  };
  return {exactly((now.age_ns - before.age_ns) / 1'000'000),
          exactly((now.cpu_ns - before.cpu_ns) / 1'000'000),
          exactly(now.io_bytes - before.io_bytes), exactly(stat.memory_bytes)};
}

}  // namespace hangscope
