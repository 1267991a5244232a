#include "rank_agent/probe/range_log.h"

#include <sys/syscall.h>

#include <utility>
#include "rank_agent/ipc/rows.h"

namespace hangscope::probe {

std::atomic<int> range_flag = kRangesUnconnected;

void RangeLog::Mark(std::string_view name, bool begins) {
  const auto thread = static_cast<int32_t>(syscall(SYS_gettid));
  name = name.substr(0, kMaxNameBytes);
  const std::lock_guard lock(mutex_);
  if (recorders_ == 0) return;
  auto known = names_.find(name);
  if (marks_.size() == kMostMarks || (known == names_.end() && names_.size() == kMostNames)) {
    ++dropped_;
    return;
  }
  if (known == names_.end()) known = names_.emplace(name, names_.size()).first;
  marks_.push_back({WallNs(), thread, static_cast<uint16_t>(known->second), begins});
}

void RangeLog::Record(hangscope_request& request) {
  std::unique_lock lock(mutex_);
  marks_.reserve(kMostMarks);  // Untouched pages cost nothing, and the job never waits for a copy.
  ++recorders_;
  range_flag = kRangesOn;
  lock.unlock();
  request.WaitForEnd();

  lock.lock();
  const bool last = --recorders_ == 0;
  if (last) range_flag = kRangesOff;
  const RangeTotals totals{marks_.size(), dropped_, marks_.size() == kMostMarks};
  const std::vector<RangeMark> marks = last ? std::exchange(marks_, {}) : marks_;
  const auto names = last ? std::exchange(names_, {}) : names_;
  if (last) dropped_ = 0;
  lock.unlock();

  std::string bytes;
  AppendRows(bytes, &totals, 1);
  AppendRows(bytes, marks.data(), marks.size());
  AppendNames(bytes, names);
  hangscope_reply(&request, bytes.data(), bytes.size());
}

}  // namespace hangscope::probe
