// Some processes and their descendants, followed from scan to scan. A scan lists /proc, but reads
// only new processes and our own, so it stays cheap on a crowded node. Not thread-safe.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/inspect/proc/titles.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

struct Descendant {
  ProcessStat stat;
  Slot slot = 0;
  bool wrapper = false;
  bool python = false;
  bool spawned = false;                // by multiprocessing, or by a bare fork
  std::optional<bool> by_torch_spawn;  // unknown until its stack has told
  std::optional<RankClaim> inherited;  // from its environment
  Title title;
  std::string launchers_role;  // torchrun's --role, or the variable ROLE
  std::string master_addr;
  std::string master_port;
  std::optional<Membership> stated;    // by its probe, or by whoever attached to it
  std::optional<Membership> presumed;  // from its siblings
  // The rank that it was seen under. Remembered, so that it cannot pass for one when orphaned.
  pid_t helper_of = 0;
  // It was seen beside the real rank, as a monitor started by the same script is.
  bool bystander = false;
};

using Descendants = std::map<pid_t, Descendant>;

// The nearest first.
std::vector<pid_t> AncestorsOf(pid_t pid, const Descendants& processes);

// Its own, or else the nearest ancestor's.
std::string NameForUsers(pid_t pid, const Descendants& processes);

class ProcessTree {
 public:
  using Test = std::function<bool(pid_t, const ProcessStat&)>;

  explicit ProcessTree(Test is_top, Slot last_slot = 0)
      : is_top_(std::move(is_top)), last_slot_(last_slot) {}

  Descendants& Scan();
  Slot LastSlot() const { return last_slot_; }

 private:
  void AdoptNewProcesses();

  const Test is_top_;
  Slot last_slot_;
  Descendants descendants_;
  // The inode of each process's /proc folder, which changes when its pid is reused.
  std::unordered_map<pid_t, ino_t> seen_;
};

}  // namespace hangscope
