// Decides, from what the agents report, which worlds there are and which process holds each rank.
// It is pure, so the order in which reports arrived cannot matter.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/bus/messages.h"
#include "schemas/snapshot/rank_directory.h"
#include "schemas/snapshot/worlds.h"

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
};

// Always a name of the main world, beside its own.
inline constexpr char kMainWorld[] = "main";

struct PlacedWorld {
  World world;                  // without its `first`
  std::vector<Holder> holders;  // by rank
  bool watched = true;          // not so once it is over, or of a Ray cluster's node
};

// The main world comes first, and the parts last. Worlds that a restart has replaced are left out.
// The result points into `agents`.
std::vector<PlacedWorld> PlaceProcesses(const KnownAgents& agents);

}  // namespace hangscope
