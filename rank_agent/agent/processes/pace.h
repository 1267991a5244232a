// Follows a rank's calls of hangscope.progress, to tell a long step from a halt.
#pragma once

#include <cstdint>
#include <deque>

#include "schemas/base/clock.h"

namespace hangscope {

class Pace {
 public:
  // Call about once a second, with the number of reports so far. Returns whether there is a new
  // one, or the next is not yet overdue.
  bool KeptUp(int64_t reports, Instant now);

 private:
  int64_t reports_ = 0;
  Instant last_news_;
  Duration silence_{};
  std::deque<Duration> silences_;  // before each of the latest reports
};

}  // namespace hangscope
