// Sums over where sampled time went.
#pragma once

#include <array>

#include "collector/analysis/facts/workload.h"

namespace hangscope {

void AddShares(const SpotShares& shares, double weight, SpotShares& sum);
double ShareIn(const SpotShares& shares, Spot::State state);
// Of evaluation and checkpoints.
double ShareOfBreaks(const SpotShares& shares);
std::array<double, kPhaseCount> SharesOfPhases(const SpotShares& shares);
// Fills in what follows from `spots`, which that many samples gave, and from `starved`.
void AddUp(double samples, Workload& workload);

struct LineShare {
  Frame line;
  Phase phase = Phase::kOther;
  double share = 0;
  double waiting = 0;  // these two are within that
  double collecting = 0;
};
// The greatest first.
std::vector<LineShare> ByLineAndPhase(const SpotShares& shares);
// The function whose lines have the most, leaving out waits: its greatest line, with their sum.
// `amounts` may be differences, and of any unit.
LineShare GreatestFunction(const SpotShares& amounts);
// The same sum, for the function of `line`.
double ShareOfFunction(const SpotShares& shares, const Frame& line);

}  // namespace hangscope
