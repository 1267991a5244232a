#include "schemas/payloads/gauges.h"

#include <fmt/core.h>

#include <algorithm>

namespace hangscope {
namespace {

int64_t UsedAt(const Gauge& gauge, int64_t seconds) {
  const auto after =
      std::ranges::upper_bound(gauge.readings, seconds, {}, &Gauge::Reading::seconds);
  return (after == gauge.readings.begin() ? *after : after[-1]).used;
}

}  // namespace

// The last is always the latest, and the others lie 10 s apart.
void Gauge::Add(Reading reading) {
  constexpr size_t kMostKept = 90;
  constexpr int64_t kSpacingSeconds = 10;
  const size_t count = readings.size();
  if (count > 1 && readings[count - 1].seconds - readings[count - 2].seconds < kSpacingSeconds)
    readings.pop_back();
  if (readings.size() == kMostKept) readings.erase(readings.begin());
  readings.push_back(reading);
}

bool Gauge::NearlyFull() const {
  return limit > 0 && !readings.empty() && readings.back().used >= limit - limit / 20;
}

bool Gauge::Grew() const {
  constexpr int64_t kLeastBytes = 200 << 20;
  constexpr int64_t kLeastDescriptors = 200;
  if (readings.empty()) return false;
  const auto [began, first] = readings.front();
  const auto [now, last] = readings.back();
  const int64_t growth = last - first;
  return growth >= std::max(first / 4, kind == kDescriptors ? kLeastDescriptors : kLeastBytes) &&
         last - UsedAt(*this, now - (now - began) / 3 - 1) >= growth / 10;
}

// Loading a model or saving one is quicker than this, or else comes in bursts.
std::optional<double> Gauge::SecondsLeft() const {
  constexpr int64_t kParts = 4;
  constexpr int64_t kPartSeconds = 30;
  if (limit == 0 || readings.empty()) return std::nullopt;
  const auto [now, used] = readings.back();
  if (now - readings.front().seconds < kParts * kPartSeconds) return std::nullopt;
  int64_t least_rise = INT64_MAX;
  for (int64_t end = now; end > now - kParts * kPartSeconds; end -= kPartSeconds)
    least_rise = std::min(least_rise, UsedAt(*this, end) - UsedAt(*this, end - kPartSeconds));
  if (least_rise <= 0) return std::nullopt;
  return static_cast<double>(std::max<int64_t>(limit - used, 0)) * kPartSeconds /
         static_cast<double>(least_rise);
}

std::string NameOf(const Gauge& gauge) {
  switch (gauge.kind) {
    case Gauge::kOwnMemory:
      return "its memory";
    case Gauge::kDescriptors:
      return "its count of open files";
    case Gauge::kMemory:
      return gauge.name.empty() ? "the host's memory" : "the memory of its cgroup";
    case Gauge::kSharedMemory:
      return "/dev/shm";
    case Gauge::kDisk:
      return "the disk of " + gauge.name;
    default:
      return "the memory of GPU " + gauge.name;
  }
}

std::string DescribeAmount(const Gauge& gauge, int64_t amount) {
  if (gauge.kind == Gauge::kDescriptors) return std::to_string(amount);
  const auto bytes = static_cast<double>(amount);
  return bytes < 1e9 ? fmt::format("{:.0f} MB", bytes / 1e6)
                     : fmt::format("{:.1f} GB", bytes / 1e9);
}

}  // namespace hangscope
