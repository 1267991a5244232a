#include "collector/analysis/profile/gpu_time.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace hangscope {

bool IsCommunicationKernel(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  return name.starts_with("nccl") || name.starts_with("rccl");
}

void GpuTimer::AddKernel(int64_t device, std::string_view name, Interval span) {
  Device& its = devices_[device];
  (IsCommunicationKernel(name) ? its.communication : its.compute).push_back(span);
}

std::optional<GpuTime> GpuTimer::Over(Interval window) const {
  if (devices_.empty() || window.Length() == 0) return std::nullopt;
  const double whole = static_cast<double>(window.Length()) * static_cast<double>(devices_.size());
  const auto share = [&](std::initializer_list<const std::vector<Interval>*> lists) {
    std::vector<Interval> all;
    for (const auto* list : lists) {
      for (const Interval& span : *list) all.push_back(span.Within(window));
    }
    return static_cast<double>(Covered(std::move(all))) / whole;
  };
  GpuTime time{.idle = 1};
  for (const auto& [device, its] : devices_) {
    const double compute = share({&its.compute});
    const double communication = share({&its.communication});
    time.compute += compute;
    time.communication += communication;
    time.overlap +=
        std::max(compute + communication - share({&its.compute, &its.communication}), 0.0);
    time.idle -= share({&its.compute, &its.communication, &its.copies});
  }
  return time;
}

ComputeCurve GpuTimer::CurveOver(Interval window) const {
  constexpr int64_t kParts = 2048;
  ComputeCurve curve{window};
  if (devices_.empty() || window.Length() < kParts) return curve;
  const int64_t width = window.Length() / kParts + 1;
  curve.window.end = window.begin + kParts * width;
  curve.seconds.resize(kParts + 1);
  std::vector<Interval> kernels = devices_.begin()->second.compute;
  std::ranges::sort(kernels, {}, &Interval::begin);
  Interval left = window;
  for (const Interval& kernel : kernels) {
    for (Interval rest = kernel.Within(left); rest.Length() > 0; left.begin = rest.begin) {
      const int64_t part = (rest.begin - window.begin) / width;
      const int64_t end = std::min(rest.end, window.begin + (part + 1) * width);
      curve.seconds[part + 1] += static_cast<float>(end - std::exchange(rest.begin, end)) / 1e9F;
    }
  }
  std::partial_sum(curve.seconds.begin(), curve.seconds.end(), curve.seconds.begin());
  return curve;
}

double ComputeCurve::Within(Interval part) const {
  const auto until = [&](int64_t time_ns) {
    const auto parts = static_cast<double>(seconds.size() - 1);
    const double place = std::clamp(
        parts * static_cast<double>(time_ns - window.begin) / static_cast<double>(window.Length()),
        0.0, parts);
    const size_t before = std::min(static_cast<size_t>(place), seconds.size() - 2);
    return std::lerp(seconds[before], seconds[before + 1], place - static_cast<double>(before));
  };
  return until(part.end) - until(part.begin);
}

}  // namespace hangscope
