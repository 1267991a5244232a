#include "rank_agent/inspect/rank_finder.h"

#include <algorithm>
#include <set>
#include <vector>

namespace hangscope {
namespace {

std::vector<pid_t> AncestorsOf(pid_t pid, const Descendants& processes) {
  std::vector<pid_t> ancestors;
  // The size check ends a loop that pid reuse between two reads could make.
  while (processes.contains(pid = processes.at(pid).stat.parent) &&
         ancestors.size() < processes.size()) {
    ancestors.push_back(pid);
  }
  return ancestors;
}

// Processes that started a rank other than the one they inherited, or one that has since joined.
std::set<pid_t> FindLaunchers(const Descendants& processes) {
  std::set<pid_t> launchers;
  for (const auto& [pid, process] : processes) {
    for (const pid_t above : AncestorsOf(pid, processes)) {
      const auto& theirs = processes.at(above).inherited;
      if (process.stated ||
          (process.inherited && theirs && process.inherited->rank != theirs->rank)) {
        launchers.insert(above);
      }
    }
  }
  return launchers;
}

}  // namespace

std::map<Rank, pid_t> FindRanks(Descendants& processes) {
  const std::set<pid_t> launchers = FindLaunchers(processes);
  for (auto& [pid, process] : processes) {
    if (launchers.contains(process.helper_of)) process.helper_of = 0;
  }
  const auto could_be_rank = [&](pid_t pid) {
    const Descendant& process = processes.at(pid);
    return process.stated || (process.inherited && !process.wrapper && process.helper_of == 0 &&
                              !launchers.contains(pid));
  };
  // Of the programs that one wrapper script starts, the trainer is the likeliest to be Python.
  const auto precedence = [&](pid_t pid) {
    const Descendant& process = processes.at(pid);
    return std::tuple(!process.stated, !process.python, process.stat.start_ticks, pid);
  };

  std::map<Rank, pid_t> ranks;
  for (auto& [pid, process] : processes) {
    const std::vector<pid_t> ancestors = AncestorsOf(pid, processes);
    const auto owner = std::find_if(ancestors.rbegin(), ancestors.rend(), could_be_rank);
    if (!process.stated && owner != ancestors.rend()) {
      process.helper_of = *owner;
    } else if (could_be_rank(pid)) {
      const Rank rank = process.stated ? process.stated->rank : process.inherited->rank;
      const auto [holder, added] = ranks.emplace(rank, pid);
      if (precedence(pid) < precedence(holder->second)) holder->second = pid;
    }
  }
  return ranks;
}

}  // namespace hangscope
