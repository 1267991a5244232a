#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/python_reader.h"
#include "schemas/codec.h"

namespace hangscope {
namespace {

Activity MeasureActivity(const LocalRank& rank, PythonReader& reader) {
  const pid_t pid = rank.info.pid;
  Activity activity{rank.info.rank, Nanoseconds(Clock::now().time_since_epoch())};
  for (const pid_t thread : reader.ThreadsInPython()) {
    const ProcessStat stat = ReadStat(pid, thread).value_or(ProcessStat{});
    activity.cpu_ns += stat.cpu_ns;
    activity.page_faults += stat.page_faults;
    activity.io_bytes += ReadIoBytes(pid, thread);
  }
  // A compiler's short-lived children show only in what their parents have reaped.
  activity.children_cpu_ns = ReadStat(pid).value_or(ProcessStat{}).reaped_cpu_ns;
  for (const pid_t helper : rank.helpers) {
    const ProcessStat stat = ReadStat(helper).value_or(ProcessStat{});
    activity.children_cpu_ns += stat.cpu_ns + stat.reaped_cpu_ns;
    activity.io_bytes += ReadIoBytes(helper);
  }
  return activity;
}

}  // namespace

void HandleStacks(const Work& work) {
  struct Gathered {
    std::mutex mutex;
    StackMerger merger;
    std::vector<Activity> activity;
    RankSet ranks;
  };
  const auto query = Decode<StacksQuery>(work.answer->Arguments());
  const auto gathered = std::make_shared<Gathered>();
  ForEachRank(work, [query, gathered](const LocalRank& rank) {
    PythonReader reader(rank.info.pid);
    Stack stack = reader.MainStack();
    const Activity activity = query.activity ? MeasureActivity(rank, reader) : Activity{};
    const std::lock_guard lock(gathered->mutex);
    gathered->merger.Add({rank.info.rank}, std::move(stack));
    if (query.activity) gathered->activity.push_back(activity);
    gathered->ranks.Add(rank.info.rank);
  });
  const std::lock_guard lock(gathered->mutex);
  work.answer->Send(gathered->ranks,
                    Encode(StacksAnswer{gathered->merger.Groups(), gathered->activity}));
}

}  // namespace hangscope
