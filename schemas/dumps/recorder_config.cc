#include "schemas/dumps/recorder_config.h"

#include <algorithm>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

template <typename Visit>
void ForEachItem(const PlainData& data, Value dict, Visit visit) {
  // More groups than any job has; a pickle could repeat one long list this often for nothing.
  constexpr size_t kMostItems = 1 << 14;
  const auto items = data.Items(dict);
  for (size_t i = 0; i + 1 < items.size() && i < 2 * kMostItems; i += 2)
    visit(items[i], items[i + 1]);
}

}  // namespace

std::vector<Rank> ReadRankList(const PlainData& data, Value ranks) {
  std::vector<int64_t> numbers;
  for (const Value& item : data.Items(ranks)) numbers.push_back(item.AsInteger(-1));
  if (const std::string_view text = ranks.AsText(); text.size() > 2) {
    for (const std::string_view item : Split(text.substr(1, text.size() - 2), ',')) {
      numbers.push_back(ParseInteger(Trim(item)).value_or(-1));
    }
  }
  const auto out_of_bounds = [](int64_t rank) { return rank < 0 || rank >= kRankLimit; };
  if (std::ranges::any_of(numbers, out_of_bounds)) return {};
  return {numbers.begin(), numbers.end()};
}

Rank LeastWorldSize(const PlainData& data, Value dump) {
  Rank size = 0;
  ForEachItem(data, data.Find(dump, "pg_config"), [&](Value, Value config) {
    const Value ranks = config.kind == Value::Kind::kDict ? data.Find(config, "ranks") : config;
    for (const Rank rank : ReadRankList(data, ranks)) size = std::max(size, rank + 1);
  });
  return size;
}

std::vector<GroupCounter> ReadCounters(const PlainData& data, Value dump) {
  std::vector<GroupCounter> counters;
  ForEachItem(data, data.Find(dump, "pg_status"), [&](Value id, Value status) {
    counters.push_back({static_cast<int32_t>(id.AsInteger(-1)),
                        data.Find(status, "last_enqueued_collective").AsInteger(-1),
                        data.Find(status, "last_completed_collective").AsInteger(-1)});
  });
  return counters;
}

NumberedGroup FindNumberedGroup(const PlainData& data, Value dump, int64_t local_id) {
  if (local_id == 0) return {"0"};
  const Value config = data.Find(dump, "pg_config");
  NumberedGroup group;
  ForEachItem(data, config, [&](Value id, Value ranks) {
    if (id.AsInteger(-1) == local_id) group.members = ReadRankList(data, ranks);
  });
  if (group.members.empty()) return group;
  // Members make groups of the same ranks in the same order.
  int earlier = 0;
  ForEachItem(data, config, [&](Value id, Value ranks) {
    if (id.AsInteger(-1) < local_id && ReadRankList(data, ranks) == group.members) ++earlier;
  });
  group.name = "unnamed" + (earlier == 0 ? "" : "-" + std::to_string(earlier + 1));
  return group;
}

}  // namespace hangscope
