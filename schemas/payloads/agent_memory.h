// What an agent leaves with its launcher, for the one that follows if it is killed.
#pragma once

#include "schemas/payloads/gauges.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

struct AgentMemory {
  Slot last_slot = 0;
  AgentStatus status;
  std::vector<Traceback> tracebacks;
  int64_t out_of_memory_kills = -1;  // the kernel's count, a while ago
  std::vector<Gauge> gauges;
  HANGSCOPE_ROW(last_slot, status, tracebacks, out_of_memory_kills, gauges)
  bool operator==(const AgentMemory&) const = default;
};

}  // namespace hangscope
