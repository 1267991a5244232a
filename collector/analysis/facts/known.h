// Evidence that may be missing. What is not known to be so is not thereby known not to be.
#pragma once

#include "schemas/base/rank_set.h"

namespace hangscope {

enum class Truth : uint8_t { kUnknown, kNo, kYes };

inline Truth YesOrUnknown(bool shown) {
  return shown ? Truth::kYes : Truth::kUnknown;
}

inline Truth YesOrNo(bool holds) {
  return holds ? Truth::kYes : Truth::kNo;
}

// A rank that is in neither is unknown.
struct Known {
  RankSet yes;
  RankSet no;

  void Set(const RankSet& ranks, bool holds) {
    (holds ? yes : no) |= ranks;
    (holds ? no : yes) = (holds ? no : yes) - ranks;
  }
};

}  // namespace hangscope
