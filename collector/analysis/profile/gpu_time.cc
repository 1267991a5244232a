#include "collector/analysis/profile/gpu_time.h"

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

}  // namespace hangscope
