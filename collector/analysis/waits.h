// What each rank is stuck in, and whom that in turn needs.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/evidence.h"

namespace hangscope {

// One operation that some ranks are in and that does not finish.
struct Wait {
  enum Type { kCollective, kTransfer, kJoin, kFirstUse };

  Type type = kCollective;
  std::string name;  // "all_reduce #6 of group tp [2-3]"
  const GroupSummary* table = nullptr;
  RankSet waiters;
  // Members that have not entered it, or of which we cannot tell.
  RankSet missing;
  // If none is missing: members that issued it, but have earlier operations to finish first.
  RankSet queued;
  RankSet finished;
  bool needs_all = false;      // see NeedsEveryMember
  bool peers_went_on = false;  // those have finished a later collective of the group too
  // We cannot tell whom it needs: the members are unknown, or it is a recv from any source.
  bool opaque = false;
  // Its members connect in it, which in a large job takes minutes after all have come.
  bool connects = false;
  double seconds = 0;
};

struct Waits {
  std::vector<Wait> all;
  // By rank: the waits that it is in, and its oldest record that is one.
  std::vector<std::vector<size_t>> of_rank;
  std::vector<const CollectiveRecord*> first_record;
};

Waits FindWaits(const Evidence& evidence);

}  // namespace hangscope
