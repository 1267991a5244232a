// The processes that claim a rank, living and lately exited. It reads nothing itself.
#pragma once

#include <map>

#include "rank_agent/agent/processes/local_rank.h"
#include "rank_agent/inspect/proc/process_tree.h"
#include "schemas/payloads/agent_memory.h"

namespace hangscope {

class ProcessTable {
 public:
  explicit ProcessTable(const AgentMemory& memory = {});

  // Brings it up to a scan. A process that an agent before us knew gets its slot back.
  void Update(Descendants& processes, int64_t now_ns);

  std::map<Slot, LocalRank>& Rows() { return rows_; }
  const std::map<Slot, LocalRank>& Rows() const { return rows_; }
  AgentStatus Status() const;
  std::vector<Traceback> Tracebacks() const;

 private:
  void Describe(LocalRank& row, pid_t pid, const Descendants& processes, int64_t now_ns);
  void ForgetOldExits();

  std::map<Slot, LocalRank> rows_;
  size_t most_living_ = 0;
};

// Without what only a rank has.
ProcessInfo BasicInfo(pid_t pid, const Descendant& process);

}  // namespace hangscope
