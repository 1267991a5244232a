// The first position at which a group's members made calls that cannot pair up. Everything after it
// pairs up wrongly anyway.
#pragma once

#include <vector>

#include "schemas/summary/summary.h"

namespace hangscope {

struct Disagreement {
  enum On { kCall, kRoot, kTotals, kPairs };
  struct Side {
    RankSet ranks;
    const Call* call = nullptr;
  };

  const GroupSummary* group = nullptr;
  CollectiveRow row;
  On on = kCall;
  std::vector<Side> sides;  // the largest first; only one if the records do not tell them apart
  Rank usual_root = 0;
  uint64_t sent = 0;  // elements of an all_to_all
  uint64_t expected = 0;
};

std::vector<Disagreement> FindDisagreements(const Summary& summary);

}  // namespace hangscope
