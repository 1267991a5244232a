#include <algorithm>

#include "rank_agent/agent/handlers.h"
#include "rank_agent/agent/processes/work_done.h"
#include "rank_agent/inspect/process_stacks.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

constexpr size_t kMaxHelpers = 128;

// A forked worker still has the frames that its parent was in.
void DropInheritedFrames(Stack& stack) {
  const auto start = std::ranges::find_if(stack, [](const Frame& frame) {
    return frame.function == "_bootstrap" && frame.file.ends_with("/multiprocessing/process.py");
  });
  if (start != stack.end()) stack.erase(start + 1, stack.end());
}

void AddHelpers(const LocalRank& rank, const StacksQuery& query, std::vector<StackGroup>& groups) {
  for (size_t i = 0; i < rank.helpers.size() && i < kMaxHelpers; ++i) {
    const auto stat = ReadStat(rank.helpers[i]);
    if (!stat || stat->Dead()) continue;
    std::vector<StackGroup> threads;
    try {
      threads = ProcessStacks(rank.helpers[i]).Read(query, rank.info.rank);
    } catch (const Error& error) {
      threads = {{.ranks = {rank.info.rank}, .note = error.what()}};
    }
    for (StackGroup& thread : threads) {
      thread.helper = stat->name.empty() ? "unnamed" : stat->name;
      DropInheritedFrames(thread.frames);
      groups.push_back(std::move(thread));
    }
  }
}

}  // namespace

void HandleStacks(const Work& work) {
  struct Gathered {
    std::mutex mutex;
    StackMerger mains;
    StackMerger others;
    std::vector<Activity> activity;
    RankSet ranks;
  };
  const auto query = Decode<StacksQuery>(work.answer->Arguments());
  const auto gathered = std::make_shared<Gathered>();
  ForEachRank(work, [query, gathered](const LocalRank& rank) {
    ProcessStacks process(rank.info.pid);
    std::vector<StackGroup> groups = process.Read(query, rank.info.rank, rank.info.idle);
    groups[0].usage = UsageSinceLastLook(rank.info);
    const Activity activity =
        query.activity ? MeasureActivity(rank, process.ThreadsInPython()) : Activity{};
    if (query.helpers) AddHelpers(rank, query, groups);
    const std::lock_guard lock(gathered->mutex);
    for (StackGroup& group : groups)
      (&group == groups.data() ? gathered->mains : gathered->others).Add(std::move(group));
    if (query.activity) gathered->activity.push_back(activity);
    gathered->ranks.Add(rank.info.rank);
  });
  const std::lock_guard lock(gathered->mutex);
  work.answer->Send(gathered->ranks,
                    Encode(StacksAnswer{gathered->mains.Groups(), gathered->activity,
                                        gathered->others.Groups()}));
}

}  // namespace hangscope
