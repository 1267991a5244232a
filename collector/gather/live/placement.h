// Decides which of a job's worlds still count, which is the main one, and what each is called.
// It is pure, so the order in which reports arrived cannot matter.
#pragma once

#include <vector>

#include "collector/gather/live/holders.h"
#include "schemas/snapshot/worlds.h"

namespace hangscope {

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
