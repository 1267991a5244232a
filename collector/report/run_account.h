// Divides the time of a whole run, from its ranks' histories.
#pragma once

#include <span>

#include "collector/analysis/sources/spot_shares.h"

namespace hangscope {

// In seconds, of a rank. The first six add up to the whole.
struct RunAccount {
  double start_up = 0;
  double steps = 0;
  double evaluation = 0;
  double checkpoints = 0;
  double stalls = 0;
  double ending = 0;
  double step_count = 0;
  SpotShares in_steps;
  SpotShares in_breaks;

  double Whole() const { return start_up + steps + evaluation + checkpoints + stalls + ending; }
  // These two lie within the steps.
  double Input() const;
  double Waiting() const { return ShareIn(in_steps, Spot::kWaiting); }
};

RunAccount AccountOf(std::span<const StepHistory> histories);

bool IsInput(const Spot& spot);
// In the same proportions, and adding up to `total`.
SpotShares ScaledTo(double total, const SpotShares& times);

}  // namespace hangscope
