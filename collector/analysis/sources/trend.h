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

struct Slowdown {
  int64_t compared_from_ns = 0;
  int64_t since_ns = 0;
  int64_t since_step = 0;
  double seconds = 0;  // that it has lasted
  double step_seconds_before = 0;
  double step_seconds = 0;
};
inline constexpr double kLeastSlowdown = 1.15;

// Of one world.
struct Trend {
  std::span<const StepHistory> histories;  // those that have steps lie among these
  Rank first_rank = 0;                     // of its world
  int64_t step = 0;                        // of the rank that has done the fewest
  bool reported = false;
  double step_seconds = 0;  // of late; 0 if unknown
  // The most time that a rank has lately spent waiting or collecting garbage, as a share.
  double lost_share = 0;
  std::optional<Slowdown> slowdown;
};
// For each world that has steps, the main one first. `histories` are in order of rank.
std::vector<Trend> TrendsOf(std::span<const StepHistory> histories, const Worlds& worlds);

}  // namespace hangscope
