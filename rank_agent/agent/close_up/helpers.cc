#include "rank_agent/agent/close_up/helpers.h"

#include <algorithm>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/thread_links.h"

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

}  // namespace

std::map<pid_t, uint32_t> AddHelpers(const LocalRank& rank, const StacksQuery& query,
                                     std::vector<StackGroup>& groups, std::vector<Link>* links) {
  std::map<pid_t, uint32_t> places;
  for (size_t i = 0; i < rank.helpers.size() && i < kMaxHelpers; ++i) {
    const auto stat = ReadStat(rank.helpers[i]);
    if (!stat || stat->Dead()) continue;
    const uint32_t first = places[rank.helpers[i]] = groups.size();
    std::vector<StackGroup> threads;
    try {
      ProcessStacks process(rank.helpers[i]);
      threads = process.Read(query, rank.number);
      if (links != nullptr) {
        for (const auto& [from, to, how] : LinkThreads(process, threads, stat->forked_without_exec))
          links->push_back({first + from, first + to, how});
      }
    } catch (const Error& error) {
      threads = {{.ranks = {rank.number}, .note = error.what()}};
    }
    for (StackGroup& thread : threads) {
      thread.helper = stat->name.empty() ? "unnamed" : stat->name;
      DropInheritedFrames(thread.frames);
      groups.push_back(std::move(thread));
    }
  }
  return places;
}

}  // namespace hangscope
