#include "collector/report/run_account.h"

#include <algorithm>

#include "collector/analysis/sources/trend.h"

namespace hangscope {
namespace {

double TotalOf(const SpotShares& times) {
  double total = 0;
  for (const auto& [spot, seconds] : times) total += seconds;
  return total;
}

double TimeIn(const SpotShares& times, Phase phase) {
  return SharesOfPhases(times)[static_cast<size_t>(phase)];
}

struct RankTimes {
  double start_up = 0;
  double rounds = 0;
  double between_rounds = 0;
  double after_last_round = 0;  // within that
  double step_count = 0;
  SpotShares in_steps;
  SpotShares in_breaks;
};

RankTimes TimesOf(const StepHistory& history) {
  RankTimes its;
  its.start_up = static_cast<double>(history.spans.front().begin_ns - history.started_ns) / 1e9;
  if (history.last_round_ns != 0 && history.taken_ns > history.last_round_ns)
    its.after_last_round = static_cast<double>(history.taken_ns - history.last_round_ns) / 1e9;
  SpotShares in_rounds;
  for (const StepSpan& span : history.spans) {
    its.rounds += span.round_seconds;
    its.between_rounds += std::max(span.Seconds() - span.round_seconds, 0.0);
    // An evaluation that comes first has rounds of its own.
    if (span.pattern == history.spans.back().pattern || ShareOf(history, span, IsBreak) <= 0.5)
      its.step_count += static_cast<double>(span.rounds) / history.rounds_per_step;
    for (const auto& [spot, within, between] : span.times) {
      in_rounds[history.recent.spots[spot]] += within;
      its.in_breaks[history.recent.spots[spot]] += between;
    }
  }
  // Breaks that come every few steps lie within the rounds.
  for (const auto& [spot, seconds] : ScaledTo(its.rounds, in_rounds))
    (IsBreak(spot) ? its.in_breaks : its.in_steps)[spot] += seconds;
  return its;
}

// What was sampled beyond the steps' time is the other ranks' wait for one rank's break.
void DropWaitsForBreaks(RunAccount& job) {
  const double waiting = job.Waiting();
  if (waiting <= 0) return;
  const double kept = std::clamp(1 - (TotalOf(job.in_steps) - job.steps) / waiting, 0.0, 1.0);
  for (auto& [spot, seconds] : job.in_steps) {
    if (spot.state == Spot::kWaiting) seconds *= kept;
  }
}

// Stalls are what nothing else accounts for.
void DivideBreaks(double breaks, RunAccount& job) {
  for (double* part : {&job.checkpoints, &job.evaluation, &job.ending}) {
    *part = std::min(*part, breaks);
    breaks -= *part;
  }
  job.stalls = breaks;
}

}  // namespace

// Whatever allocates sets off a collection, which loading ahead would not mend.
bool IsInput(const Spot& spot) {
  return spot.phase == Phase::kInput && spot.state != Spot::kCollecting;
}

SpotShares ScaledTo(double total, const SpotShares& times) {
  const double sampled = TotalOf(times);
  SpotShares scaled;
  if (sampled > 0) AddShares(times, total / sampled, scaled);
  return scaled;
}

double RunAccount::Input() const {
  double sum = 0;
  for (const auto& [spot, seconds] : in_steps) sum += IsInput(spot) ? seconds : 0;
  return sum;
}

RunAccount AccountOf(std::span<const StepHistory> histories) {
  RunAccount job;
  const double weight = 1 / static_cast<double>(histories.size());
  double between_rounds = 0;
  double breaks_in_rounds = 0;
  for (const StepHistory& history : histories) {
    if (history.spans.empty()) continue;
    const RankTimes its = TimesOf(history);
    job.start_up += weight * its.start_up;
    job.steps += weight * its.rounds;
    job.ending += weight * its.after_last_round;
    job.step_count += weight * its.step_count;
    between_rounds += weight * its.between_rounds;
    AddShares(its.in_steps, weight, job.in_steps);
    AddShares(its.in_breaks, weight, job.in_breaks);
    // One rank may evaluate or save while the others wait, so these are the most that any spent.
    if (const double training = TotalOf(its.in_steps); training > 0)
      breaks_in_rounds = std::max(breaks_in_rounds, its.rounds - training);
    job.evaluation = std::max(job.evaluation, TimeIn(its.in_breaks, Phase::kEvaluation));
    job.checkpoints = std::max(job.checkpoints, TimeIn(its.in_breaks, Phase::kCheckpoint));
  }
  job.steps -= breaks_in_rounds;
  DropWaitsForBreaks(job);
  DivideBreaks(between_rounds + breaks_in_rounds, job);
  return job;
}

}  // namespace hangscope
