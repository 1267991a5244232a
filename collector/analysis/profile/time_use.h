// How a rank spent a window, and classes of ranks that spent it alike.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "collector/analysis/profile/gpu_time.h"
#include "collector/analysis/profile/meetings.h"
#include "collector/analysis/sources/lost_time.h"
#include "schemas/payloads/steps.h"

namespace hangscope {

// Of one rank, or the mean of several. All but `seconds` are shares of that.
struct TimeUse {
  double seconds = 0;
  double waiting = 0;
  double blocked = 0;  // on anything but other ranks
  std::map<RankSet, double> waited_for;
  Shares shares;
  std::optional<GpuTime> gpu;
};

// Fills in all but the shares and the GPU's time. `window` is the rank's own.
TimeUse WaitsOf(const RankProfile& profile, const Timeline& timeline,
                const std::vector<Stay>& stays, Interval window);
GpuTimer GpuTimerOf(const RankProfile& profile, int64_t start_ns);

struct RankClass {
  RankSet ranks;
  TimeUse use;
  std::vector<LostTime> differs_in;  // from all other ranks
};

class Classifier {
 public:
  static constexpr size_t kMostClasses = 32;

  // Ranks that are `apart` never share a class with those that are not. `noise` is how far shares
  // of the same work may lie apart by chance.
  void Add(Rank rank, const TimeUse& use, double noise, bool apart);
  // Those apart come first, and then the smallest.
  std::vector<RankClass> Classes() const;

 private:
  struct Sum {
    RankSet ranks;
    bool apart = false;
    TimeUse total;
  };

  std::vector<Sum> sums_;
  double noise_ = 0;
};

}  // namespace hangscope
