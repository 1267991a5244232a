// Finds how far apart the clocks of saved traces are, from the collectives that they share: no
// member can end an all_reduce before another has begun it, and all end it at nearly one moment.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "collector/analysis/profile/meetings.h"
#include "schemas/base/clock_offset.h"

namespace hangscope {

class ClockAligner {
 public:
  struct Fit {
    ClockOffset clock;       // 0 unless the traces show that their clocks differ
    bool consistent = true;  // if not, what was paired cannot be the same collectives
  };

  // Nothing if it shares no collective with the ranks that have been placed.
  std::optional<Fit> Compare(const RankCollectives& records) const;
  void Place(const RankCollectives& records, int64_t offset_ns);

 private:
  std::map<GroupKey, std::unordered_map<int64_t, Interval>> placed_;
  size_t count_ = 0;
};

}  // namespace hangscope
