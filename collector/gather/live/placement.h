// Decides, from what the agents report, which worlds there are and which process holds each rank.
// It is pure, so the order in which reports arrived cannot matter.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/bus/messages.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

struct KnownAgent {
  AgentId id = 0;
  std::string host;
  Hearing hearing = Hearing::kHeard;
  int64_t heard_ns = 0;  // on the broker's clock
  ClockOffset clock;
  std::vector<ProcessInfo> processes;
  std::vector<Traceback> tracebacks;
  std::vector<std::string> addresses;

  bool Heard() const { return hearing == Hearing::kHeard; }
};

using KnownAgents = std::map<AgentId, KnownAgent>;

struct Holder {
  Rank rank = 0;
  const KnownAgent* agent = nullptr;
  const ProcessInfo* process = nullptr;
  int32_t incarnation = 0;
  const KnownAgent* rival = nullptr;  // has a living process with as good a claim
};

struct PlacedWorld {
  World world;
  // Stays the same while its processes join, and changes when another world takes its place.
  std::string identity;
  std::vector<Holder> holders;  // by rank
};

// The main world comes first. Worlds that a restart has replaced are left out. The result points
// into `agents`.
std::vector<PlacedWorld> PlaceProcesses(const KnownAgents& agents);

}  // namespace hangscope
