// The job's ranges, kept only while an agent's request for them is open. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/probe/handler_service.h"

namespace hangscope::probe {

enum RangeFlag : int { kRangesOff, kRangesOn, kRangesUnconnected };
// The one flag that a range checks. It starts raised, so that the first range finds the agent.
extern std::atomic<int> range_flag;

class RangeLog {
 public:
  void Mark(std::string_view name, bool begins);
  // Records until the request ends, and replies with a RangeTotals, the marks and their names.
  void Record(hangscope_request& request);

 private:
  static constexpr size_t kMostMarks = 1 << 19;
  static constexpr size_t kMostNames = 1 << 14;

  std::mutex mutex_;
  int recorders_ = 0;
  std::vector<RangeMark> marks_;
  std::map<std::string, uint32_t, std::less<>> names_;
  uint64_t dropped_ = 0;
};

}  // namespace hangscope::probe
