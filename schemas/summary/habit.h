// Whether a rank's latest operations follow the order of its earlier steps.
#pragma once

#include "schemas/payloads/collectives.h"

namespace hangscope {

struct Habit {
  enum Verdict : uint8_t {
    kUnknown,  // too few earlier steps, or they have no pattern
    kKept,
    kReordered,  // it made one of its usual calls out of turn
    kNewCall,    // it made a call that earlier steps do not have
  };

  Verdict verdict = kUnknown;
  // Where it was broken: the call made, and the one that earlier steps made there. A summary gives
  // only the verdict.
  const CollectiveRecord* made = nullptr;
  const CollectiveRecord* usual = nullptr;

  bool Broken() const { return verdict == kReordered || verdict == kNewCall; }
};

// Judges the records from `first` on by those before.
Habit HabitOf(const RankCollectives& records, const CollectiveRecord& first);

}  // namespace hangscope
