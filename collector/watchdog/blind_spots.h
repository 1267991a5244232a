// Says so, once, when a job's ranks are out of sight. It does no I/O and reads no clock.
#pragma once

#include <optional>
#include <string>

#include "collector/gather/live/pulse.h"
#include "schemas/base/clock.h"

namespace hangscope {

class BlindSpots {
 public:
  // Returns a line with the remedy, when one is due.
  std::optional<std::string> OnPulse(const Pulse& pulse, Instant now);

 private:
  RankSet seen_;
  std::optional<Instant> empty_since_;
  std::optional<Instant> partial_since_;
  bool told_of_none_ = false;
  bool told_of_some_ = false;
};

}  // namespace hangscope
