#include "collector/gather/files/eras.h"

#include <numeric>

#include "schemas/base/text.h"

namespace hangscope {

std::vector<Era> ErasOf(const std::vector<Interval>& spans, int64_t slack_ns) {
  constexpr int64_t kYear2010Ns = 1'262'304'000'000'000'000;
  std::vector<size_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t file) { return spans[file].end; });
  std::vector<Era> eras;
  for (const size_t file : order) {
    const Interval span = spans[file];
    if (span.begin < kYear2010Ns || span.end < span.begin) continue;
    if (eras.empty() || span.end < eras.back().span.begin - slack_ns) eras.push_back({span});
    eras.back().span.begin = std::min(eras.back().span.begin, span.begin);
    eras.back().files.push_back(file);
  }
  return eras;
}

std::string DescribeGap(int64_t gap_ns) {
  const int64_t seconds = gap_ns / 1'000'000'000;
  for (const auto& [length, unit] : {std::pair(86400, "day"), {3600, "hour"}, {60, "minute"}}) {
    if (seconds >= 2 * length) return Count((seconds + length / 2) / length, unit);
  }
  return Count(seconds, "second");
}

}  // namespace hangscope
