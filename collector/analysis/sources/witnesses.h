// Whose records the rule on stragglers needs, in a job that is too large to give them all.
#pragma once

#include "schemas/summary/summary.h"

namespace hangscope {

// Of a group that is not asked whole.
inline constexpr size_t kWitnesses = 8;

// All ranks, if they are at most `most`. Otherwise the few that wait least, and their groups: whole
// while that takes half as many, and then by witnesses.
RankSet ChooseWitnesses(const Summary& summary, size_t most = 2048);

}  // namespace hangscope
