// Some processes and their descendants, followed from scan to scan. A scan lists /proc, but reads
// only new processes and our own, so it stays cheap on a crowded node. Not thread-safe.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/rank_claim.h"

namespace hangscope {

struct Descendant {
  ProcessStat stat;
  bool wrapper = false;
  bool python = false;
  std::optional<RankClaim> inherited;  // from its environment
  std::optional<RankClaim> stated;     // by its probe, once it has joined a process group
  // The rank that it was seen under. Remembered, so that it cannot pass for one when orphaned.
  pid_t helper_of = 0;
  // It was seen beside the real rank, as a monitor started by the same script is.
  bool bystander = false;
};

using Descendants = std::map<pid_t, Descendant>;

// The nearest first.
std::vector<pid_t> AncestorsOf(pid_t pid, const Descendants& processes);

class ProcessTree {
 public:
  using Test = std::function<bool(pid_t, const ProcessStat&)>;

  explicit ProcessTree(Test is_top) : is_top_(std::move(is_top)) {}

  Descendants& Scan();

 private:
  void AdoptNewProcesses();

  const Test is_top_;
  Descendants descendants_;
  // The inode of each process's /proc folder, which changes when its pid is reused.
  std::unordered_map<pid_t, ino_t> seen_;
};

}  // namespace hangscope
