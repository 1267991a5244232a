#include "rank_agent/inspect/proc/rank_finder.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

namespace hangscope {
namespace {

// A rank's child may make a world of its own, to evaluate a checkpoint say. One that shares the
// rank's world is a rank too, as when the first rank starts the others.
void IgnorePrivateWorlds(Descendants& processes) {
  for (auto& [pid, process] : processes) {
    for (const pid_t above : AncestorsOf(pid, processes)) {
      const auto& theirs = processes.at(above).stated;
      if (process.stated && theirs && theirs->world_size != process.stated->world_size)
        process.stated.reset();
    }
  }
}

struct Launchers {
  // They started a rank other than the one that they inherited, or one that has since joined.
  std::set<pid_t> all;
  // Their own rank variable is an outer launcher's, and means nothing for their other children.
  std::set<pid_t> overruled;
};

Launchers FindLaunchers(const Descendants& processes) {
  Launchers launchers;
  for (const auto& [pid, process] : processes) {
    for (const pid_t above : AncestorsOf(pid, processes)) {
      const auto& ours = process.inherited;
      const auto& theirs = processes.at(above).inherited;
      const bool overruled =
          process.stated || (ours && theirs && ours->variable != theirs->variable);
      if (overruled) launchers.overruled.insert(above);
      if (overruled || (ours && theirs && ours->rank != theirs->rank)) launchers.all.insert(above);
    }
  }
  return launchers;
}

}  // namespace

std::map<Rank, pid_t> FindRanks(Descendants& processes) {
  IgnorePrivateWorlds(processes);
  const Launchers launchers = FindLaunchers(processes);
  for (auto& [pid, process] : processes) {
    if (launchers.all.contains(process.helper_of)) process.helper_of = 0;
    for (const pid_t above : AncestorsOf(pid, processes)) {
      process.bystander |= !process.stated && launchers.overruled.contains(above) &&
                           process.inherited == processes.at(above).inherited;
    }
  }
  const auto could_be_rank = [&](pid_t pid) {
    const Descendant& process = processes.at(pid);
    return process.stated || (process.inherited && !process.wrapper && !process.bystander &&
                              process.helper_of == 0 && !launchers.all.contains(pid));
  };
  // Of the programs that one wrapper script starts, the trainer is the likeliest to be Python.
  const auto precedence = [&](pid_t pid) {
    const Descendant& process = processes.at(pid);
    return std::tuple(!process.stated, !process.python, process.stat.start_ticks, pid);
  };

  std::map<Rank, pid_t> ranks;
  for (auto& [pid, process] : processes) {
    const std::vector<pid_t> ancestors = AncestorsOf(pid, processes);
    const auto owner = std::ranges::find_if(ancestors, could_be_rank);
    if (!process.stated && owner != ancestors.end()) {
      process.helper_of =
          processes.at(*owner).helper_of != 0 ? processes.at(*owner).helper_of : *owner;
    } else if (could_be_rank(pid)) {
      const Rank rank = process.stated ? process.stated->rank : process.inherited->rank;
      pid_t& holder = ranks.emplace(rank, pid).first->second;
      const pid_t loser = precedence(pid) < precedence(holder) ? std::exchange(holder, pid) : pid;
      processes.at(loser).bystander |= processes.at(holder).python && !processes.at(loser).python;
    }
  }
  return ranks;
}

bool HasProcessGroup(pid_t pid) {
  return std::ranges::any_of(ListThreads(pid), [&](pid_t thread) {
    const std::string name = ReadEntry(pid, thread, "comm");
    return name.starts_with("pt_gloo") || name.starts_with("pt_nccl") ||
           name.starts_with("gloo_tcp");
  });
}

}  // namespace hangscope
