// Says so, once, when a job's ranks are out of sight.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "collector/monitor/notice.h"
#include "collector/monitor/pulse.h"

namespace hangscope {

class BlindSpots {
 public:
  // `time` is in seconds, on the monitor's clock.
  void OnPulse(const Pulse& pulse, double time, std::vector<Notice>& notices);
  // Those that fell silent while the job went on, and so may be well.
  const RankSet& OutOfSight() const { return out_of_sight_; }
  void Renumber(const std::function<void(RankSet&)>& renumber) {
    renumber(seen_);
    renumber(out_of_sight_);
  }

 private:
  void FollowUnseen(const Pulse& pulse, double time, std::vector<Notice>& notices);

  RankSet seen_;
  std::optional<double> partial_since_;
  double driver_alone_since_ = 0;
  bool told_of_none_ = false;
  bool told_of_some_ = false;
  std::optional<double> unheard_since_;
  RankSet out_of_sight_;
};

}  // namespace hangscope
