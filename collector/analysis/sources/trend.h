// Reads ranks' histories: how fast the job goes, and whether it has become slower.
#pragma once

#include <optional>
#include <span>

#include "collector/analysis/facts/workload.h"
#include "schemas/snapshot/worlds.h"

namespace hangscope {

// One rank's steps over some of its spans, without the breaks.
struct Spell {
  Workload workload;  // without a timeline
  double steps = 0;
  double samples = 0;
  double foreign_cores = 0;
};
Spell SpellOf(const StepHistory& history, int64_t begin_ns, int64_t end_ns);
// Nothing unless it has had several steps over 20 s, and goes on.
std::optional<Spell> LatestSpellOf(const StepHistory& history);

double StepSecondsOf(const StepHistory& history, const StepSpan& span);

// Of the span's sampled time in steps, the share of the spots for which `test` holds.
double ShareOf(const StepHistory& history, const StepSpan& span, const auto& test) {
  double all = 0;
  double some = 0;
  for (const SpotTime& time : span.times) {
    all += time.in_steps;
    if (test(history.recent.spots[time.spot])) some += time.in_steps;
  }
  return all > 0 ? some / all : 0;
}

inline constexpr double kLeastSlowdown = 1.15;

// For each world that has steps, the main one first. `histories` are in order of rank.
std::vector<Trend> TrendsOf(std::span<const StepHistory> histories, const Worlds& worlds);

}  // namespace hangscope
