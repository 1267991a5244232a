// The one state that the page and the metrics show for each rank.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "collector/monitor/pulse.h"
#include "collector/report/words/diagnosis.h"

namespace hangscope {

// Every state, in order of precedence. Each rank of the job is in exactly one.
using RankStates = std::vector<std::pair<std::string_view, RankSet>>;

RankStates StatesOf(const Pulse& pulse, const Diagnosis& diagnosis);
const RankSet& RanksIn(const RankStates& states, std::string_view state);

// What the broker would have said at the snapshot's last look.
Pulse PulseOf(const Snapshot& snapshot);

}  // namespace hangscope
