// The first of two readings of a torch.profiler trace: it learns what is in it.
#pragma once

#include <map>
#include <string>

#include "collector/analysis/profile/profile_analysis.h"
#include "collector/trace/read/event_stream.h"
#include "collector/trace/read/torch_collectives.h"

namespace hangscope {

// Its times are on the wall clock of the trace's host.
struct TraceSurvey {
  TracedJob job;
  std::string host;
  int64_t base_ns = 0;
  int64_t first_ns = 0;  // of any event
  TraceTimes times;
  RankCollectives collectives;
  std::vector<std::pair<std::string, std::string>> tracks;  // keys and names, in the order to show
  uint64_t id_count = 0;
  size_t bytes = 0;
  size_t events = 0;
  std::vector<size_t> rejected;  // which of them are malformed, in order
  size_t unreadable_events = 0;
  size_t events_not_utf8 = 0;
};

// Throws Error.
TraceSurvey SurveyTrace(const ByteSource& source);

}  // namespace hangscope
