// What the agents report of their processes, and which of those holds each rank of each world.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/bus/messages.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

// What tells a process from the others of its kind.
struct KnownProcess {
  Slot slot = 0;
  uint64_t start_ticks = 0;
  int64_t began_ns = 0;  // in its world, on its host's clock
  int32_t pid = 0;
  Rank rank = 0;
  uint32_t kind = 0;
  bool idle = false;
  bool operator==(const KnownProcess&) const = default;
};

struct KnownAgent {
  AgentId id = 0;
  std::string host;
  Hearing hearing = Hearing::kHeard;
  int64_t heard_ns = 0;  // on the broker's clock
  ClockOffset clock;
  std::vector<ProcessInfo> kinds;  // without what a KnownProcess has, and without a parent
  std::vector<KnownProcess> processes;
  std::vector<Traceback> tracebacks;
  std::vector<std::string> addresses;

  bool Heard() const { return hearing == Hearing::kHeard; }
  // Returns false if only `idle` has changed, and then what points into it stays valid.
  bool SetProcesses(std::vector<ProcessInfo> reported);
};

using KnownAgents = std::map<AgentId, KnownAgent>;

struct Holder {
  Rank rank = 0;
  int32_t incarnation = 0;
  const KnownAgent* agent = nullptr;
  const KnownProcess* process = nullptr;
  const ProcessInfo* kind = nullptr;
  const KnownAgent* rival = nullptr;  // has a living process with as good a claim

  ProcessInfo Info() const;
  const Membership& InForce() const { return kind->memberships.back(); }
  bool Living() const { return agent->Heard() && !kind->Exited(); }
  // These two are on the broker's clock.
  int64_t BeganNs() const { return process->began_ns - agent->clock.offset_ns; }
  int64_t LostNs() const;  // INT64_MAX while it lives
};

// Whether these are one world under two names, as when a rank is started with SLURM_PROCID and then
// states a store, or makes its world anew at another port.
inline bool Continues(const Membership& earlier, const Membership& later) {
  return earlier.size == later.size || earlier.size == 0;
}

const Membership& FirstOfItsWorld(const ProcessInfo& process);

// Each world's, by rank, and none is empty. They point into `agents`.
std::vector<std::vector<Holder>> HoldersByWorld(const KnownAgents& agents);

}  // namespace hangscope
