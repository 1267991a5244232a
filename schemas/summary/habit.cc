#include "schemas/summary/habit.h"

#include <algorithm>
#include <map>

#include "schemas/summary/period.h"

namespace hangscope {
namespace {

// Sizes are left out, since they may vary from step to step.
std::vector<uint32_t> SymbolsOf(const RankCollectives& records) {
  std::map<std::tuple<uint32_t, std::string_view, int32_t>, uint32_t> numbers;
  std::vector<uint32_t> symbols;
  for (const CollectiveRecord& record : records.records) {
    const Call& call = records.calls[record.call];
    symbols.push_back(numbers.try_emplace({record.group, call.operation, call.peer}, numbers.size())
                          .first->second);
  }
  return symbols;
}

}  // namespace

Habit HabitOf(const RankCollectives& records, const CollectiveRecord& first) {
  const std::vector<uint32_t> symbols = SymbolsOf(records);
  const size_t start = &first - records.records.data();
  const size_t period = PeriodOf(std::span(symbols).first(start));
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
