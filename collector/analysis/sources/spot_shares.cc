#include "collector/analysis/sources/spot_shares.h"

#include <algorithm>
#include <cmath>

namespace hangscope {

void AddShares(const SpotShares& shares, double weight, SpotShares& sum) {
  for (const auto& [spot, share] : shares) sum[spot] += weight * share;
}

double ShareIn(const SpotShares& shares, Spot::State state) {
  double sum = 0;
  for (const auto& [spot, share] : shares) sum += spot.state == state ? share : 0;
  return sum;
}

double ShareOfBreaks(const SpotShares& shares) {
  double sum = 0;
  for (const auto& [spot, share] : shares) sum += IsBreak(spot) ? share : 0;
  return sum;
}

std::array<double, kPhaseCount> SharesOfPhases(const SpotShares& shares) {
  std::array<double, kPhaseCount> sums{};
  for (const auto& [spot, share] : shares) sums[static_cast<size_t>(spot.phase)] += share;
  return sums;
}

void AddUp(double samples, Workload& workload) {
  workload.waiting = ShareIn(workload.spots, Spot::kWaiting);
  workload.collecting = ShareIn(workload.spots, Spot::kCollecting);
  workload.work =
      std::max(1 - workload.waiting - workload.starved - ShareOfBreaks(workload.spots), 0.0);
  // Samples that are nearly all alike understate it.
  const double share = std::clamp(workload.work, 0.05, 0.95);
  workload.noise = std::sqrt(share * (1 - share) / std::max(samples, 1.0));
}

std::vector<LineShare> ByLineAndPhase(const SpotShares& shares) {
  std::map<std::pair<Frame, Phase>, LineShare> sums;
  for (const auto& [spot, share] : shares) {
    LineShare& sum =
        sums.try_emplace({spot.line, spot.phase}, LineShare{spot.line, spot.phase}).first->second;
    sum.share += share;
    if (spot.state == Spot::kWaiting) sum.waiting += share;
    if (spot.state == Spot::kCollecting) sum.collecting += share;
  }
  std::vector<LineShare> lines;
  lines.reserve(sums.size());
  for (auto& [key, sum] : sums) lines.push_back(std::move(sum));
  std::ranges::stable_sort(lines, std::greater(), &LineShare::share);
  return lines;
}

LineShare GreatestFunction(const SpotShares& amounts) {
  SpotShares at_work = amounts;
  std::erase_if(at_work, [](const auto& one) {
    return one.first.state == Spot::kWaiting || one.first.line.function.empty();
  });
  std::map<std::pair<std::string, std::string>, LineShare> functions;
  for (const LineShare& line : ByLineAndPhase(at_work)) {
    const auto [function, added] =
        functions.try_emplace({line.line.function, line.line.file}, line);
    if (added) continue;
    function->second.share += line.share;
    function->second.collecting += line.collecting;
  }
  LineShare greatest;
  for (const auto& [name, function] : functions) {
    if (function.share > greatest.share) greatest = function;
  }
  return greatest;
}

double ShareOfFunction(const SpotShares& shares, const Frame& line) {
  double sum = 0;
  for (const auto& [spot, share] : shares) {
    if (spot.state != Spot::kWaiting && spot.line.function == line.function &&
        spot.line.file == line.file)
      sum += share;
  }
  return sum;
}

}  // namespace hangscope
