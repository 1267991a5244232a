#include "schemas/summary/habit.h"

#include <algorithm>
#include <map>

namespace hangscope {
namespace {

// Sizes are left out, since they may vary from step to step.
std::vector<int> SymbolsOf(const RankCollectives& records) {
  std::map<std::tuple<uint32_t, std::string_view, int32_t>, int> numbers;
  std::vector<int> symbols;
  for (const CollectiveRecord& record : records.records) {
    const Call& call = records.calls[record.call];
    symbols.push_back(numbers.try_emplace({record.group, call.operation, call.peer}, numbers.size())
                          .first->second);
  }
  return symbols;
}

// The length of a step: the period that explains the longest run up to `end`. A model's layers
// repeat too, but over a shorter run. 0 unless it covers three steps and a third of the history.
size_t PeriodBefore(const std::vector<int>& symbols, size_t end) {
  // The Z algorithm, backwards: repeats[p] symbols before `end` equal those p places earlier.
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

}  // namespace

Habit HabitOf(const RankCollectives& records, const CollectiveRecord& first) {
  const std::vector<int> symbols = SymbolsOf(records);
  const size_t start = &first - records.records.data();
  const size_t period = PeriodBefore(symbols, start);
  if (period == 0) return {};
  const auto step_end = symbols.begin() + static_cast<ptrdiff_t>(start);
  for (size_t i = start; i < symbols.size(); ++i) {
    if (symbols[i] == symbols[i - period]) continue;
    const bool usual_call =
        std::count(step_end - static_cast<ptrdiff_t>(period), step_end, symbols[i]) > 0;
    return {usual_call ? Habit::kReordered : Habit::kNewCall, &records.records[i],
            &records.records[i - period]};
  }
  return {Habit::kKept};
}

}  // namespace hangscope
