// A job's pace, and where the time of its steps goes, as `status`, profiles and the summary tell
// it.
#pragma once

#include <span>
#include <string>

#include "collector/analysis/sources/spot_shares.h"
#include "collector/analysis/sources/trend.h"

namespace hangscope {

// Empty if there are no steps.
std::string TrendText(std::span<const StepHistory> histories);
// Each rank's of late, for those that have been sampled.
std::map<Rank, double> SharesOfWaiting(std::span<const StepHistory> histories);

// "input 16%, forward 10%, backward 59%"
std::string PhasesText(const SpotShares& shares);
// A table of the lines that take the most.
std::string LinesText(const SpotShares& shares);
// "next_batch (train.py:34)", without the folder.
std::string Shortly(Frame frame);

}  // namespace hangscope
