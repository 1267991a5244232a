// How a rank's GPUs spent a window.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "collector/analysis/profile/interval.h"

namespace hangscope {

// Shares of the window, as means over its GPUs. The first two both include the overlap.
struct GpuTime {
  double compute = 0;
  double communication = 0;
  double overlap = 0;
  double idle = 0;  // no kernel, copy or memset
};

// For how long a GPU had computed by each of many moments, evenly spread over a window.
struct ComputeCurve {
  Interval window;
  std::vector<float> seconds;

  double Within(Interval part) const;
};

bool IsCommunicationKernel(std::string_view name);

class GpuTimer {
 public:
  void AddKernel(int64_t device, std::string_view name, Interval span);
  void AddCopy(int64_t device, Interval span) { devices_[device].copies.push_back(span); }
  // Nothing if there was no work at all.
  std::optional<GpuTime> Over(Interval window) const;
  // Empty if there were no kernels.
  ComputeCurve CurveOver(Interval window) const;

 private:
  struct Device {
    std::vector<Interval> compute;
    std::vector<Interval> communication;
    std::vector<Interval> copies;
  };

  std::map<int64_t, Device> devices_;
};

}  // namespace hangscope
