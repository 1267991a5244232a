// Reads a snapshot into facts. Only the sources know backends, frames and the text of errors.
#pragma once

#include <memory>

#include "collector/analysis/facts/facts.h"

namespace hangscope {

std::shared_ptr<Facts> ReadFacts(const Snapshot& snapshot);

// ReadFacts calls these in this order.
void AddWork(const Snapshot& snapshot, Facts& facts);
void AddStacks(const Look& look, Facts& facts);
void AddCloseUps(const Snapshot& snapshot, Facts& facts);
void AddFailures(Facts& facts);
void AddRecordedWaits(Facts& facts);
void AddWaitsByCounts(const Snapshot& snapshot, Facts& facts);
void AddWaitsByStacks(const Snapshot& snapshot, Facts& facts);
void AddRequestWaits(const Snapshot& snapshot, Facts& facts);
void AddWaitsByReports(const Look& look, Facts& facts);
void AddDevices(const Snapshot& snapshot, Facts& facts);
void AddResourceWaits(const Snapshot& snapshot, Facts& facts);
void AddWaitsAtExit(Facts& facts);
void MarkTimeouts(Facts& facts);
void AddLoggedWaits(Facts& facts);
void AddLateness(Facts& facts);
void AddPipelines(Facts& facts);
void AddWorkloads(Facts& facts);
void ExplainLateness(Facts& facts);
void AddRoundsByArrival(Facts& facts);

// Whoever only asks has none, and goes by the watchdog's default.
double SlowLimitOf(const Snapshot& snapshot);

// Whether a wait has been found in that world. The weaker sources speak only where none has.
bool AnyWaits(const Facts& facts, const RankSet& world);
// Gives it its position, of which `detail` is a part.
size_t AddWait(Wait wait, uint64_t detail, Facts& facts);

// Whether, from its first wait on, it has followed the order of its earlier steps.
Habit HabitOf(const Facts& facts, Rank rank);

// When it entered its last finished operation, on its own clock; 0 if it has none.
int64_t LastFinishedNs(const Facts& facts, const RankFacts& its);
// In seconds.
double OnBrokersClock(const RankFacts& its, int64_t time_ns);
// When it began to end, and when the cause became known, on that clock.
double EndedAt(const RankFacts& rank);
double CauseKnownAt(const RankFacts& rank);

}  // namespace hangscope
