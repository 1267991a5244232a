// Stretches of time, in nanoseconds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace hangscope {

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t Length() const { return std::max<int64_t>(end - begin, 0); }
  Interval Within(const Interval& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

// For how long at least one of them lasts.
inline int64_t Covered(std::vector<Interval> intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin);
  int64_t total = 0;
  int64_t until = INT64_MIN;
  for (const Interval& interval : intervals) {
    total += Interval{std::max(interval.begin, until), interval.end}.Length();
    until = std::max(until, interval.end);
  }
  return total;
}

}  // namespace hangscope
