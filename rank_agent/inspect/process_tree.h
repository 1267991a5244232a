// The descendants of one process, followed from scan to scan. A scan lists /proc, but reads only
// new processes and our own, so it stays cheap on a crowded node. Not thread-safe.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "rank_agent/inspect/process.h"
#include "rank_agent/inspect/rank_claim.h"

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

class ProcessTree {
 public:
  explicit ProcessTree(pid_t root) : root_(root) {}

  Descendants& Scan();

 private:
  void AdoptNewProcesses();

  const pid_t root_;
  Descendants descendants_;
  // The inode of each process's /proc folder, which changes when its pid is reused.
  std::unordered_map<pid_t, ino_t> seen_;
};

}  // namespace hangscope
