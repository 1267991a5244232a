#include "schemas/summary/period.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace hangscope {

size_t PeriodOf(std::span<const uint32_t> symbols) {
  // The Z algorithm, backwards: the last repeats[p] symbols equal those p places earlier.
  const size_t end = symbols.size();
  const auto back = [&](size_t distance) { return symbols[end - 1 - distance]; };
  std::vector<size_t> repeats(end);
  size_t best = 0;
  for (size_t period = 1, left = 0, right = 0; period < end; ++period) {
    size_t& length = repeats[period];
    if (period < right) length = std::min(right - period, repeats[period - left]);
    while (period + length < end && back(length) == back(period + length)) ++length;
    if (period + length > right) std::tie(left, right) = std::pair(period, period + length);
    if (length >= 2 * period && period + length > best + repeats[best]) best = period;
  }
  return best != 0 && 3 * (best + repeats[best]) >= end ? best : 0;
}

}  // namespace hangscope
