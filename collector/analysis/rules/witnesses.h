// Whose records the rule on stragglers needs, in a job that is too large to give them all.
#pragma once

#include "schemas/summary/summary.h"

namespace hangscope {

// Of each group; or all its members, if they are fewer.
inline constexpr size_t kWitnesses = 8;

// The few ranks that wait least, and witnesses from each of their groups. Among those is the member
// that waits least, since a rank may be late only because it waits for that one.
RankSet ChooseWitnesses(const Summary& summary);

}  // namespace hangscope
