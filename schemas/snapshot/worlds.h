// One numbering of a job's processes: the main world's ranks, each other world's, and then the
// parts. So in a job of one world, a rank's number is its rank.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/processes.h"

namespace hangscope {

// A part is a world of one, of its own role.
struct World {
  Rank size = 0;
  std::string store;  // as in Membership
  int32_t attempt = 0;
  Rank first = 0;  // the number of its rank 0
  std::string name;
  // Stays the same while its processes join, and changes when another world takes its place.
  std::string identity;
  Role role = Role::kRank;
  std::string ray_job;  // jobs that share a Ray cluster have nothing to do with each other
  HANGSCOPE_MAP(size, store, attempt, first, name, identity, role, ray_job)
  bool operator==(const World&) const = default;

  bool IsPart() const { return role != Role::kRank; }
  RankSet Numbers() const { return RankSet::FirstN(size).Shifted(first); }
  // Whether these are the same processes, wherever they are numbered.
  bool GoesOnAs(const World& later) const {
    return identity == later.identity && later.attempt <= attempt;
  }
};

using Worlds = std::vector<World>;

// Those that are no parts.
Rank RankCount(const Worlds& worlds);
Rank ProcessCount(const Worlds& worlds);
// Null if there is none.
const World* WorldOf(const Worlds& worlds, Rank number);
// All of the worlds that have any of `numbers`.
RankSet WholeWorlds(const Worlds& worlds, const RankSet& numbers);
// The same, with the rest of their jobs.
RankSet WholeJobs(const Worlds& worlds, const RankSet& numbers);
// Leaves out those whose world does not go on.
RankSet Renumbered(const RankSet& numbers, const Worlds& before, const Worlds& after);

}  // namespace hangscope
