#include "rank_agent/agent/profile/profile_window.h"
#include "rank_agent/ipc/rows.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {

void RecordRanges(ProfileWindow& window) {
  if (!window.rank.probe) return;  // A process's first range brings one.
  const auto recording = window.Record<probe::RangeTotals, probe::RangeMark>(probe::kRangesHandler,
                                                                             "its log of ranges");
  if (!recording) return;
  const auto& [totals, marks, names] = *recording;

  const int64_t end_ns =
      totals.full && !marks.empty()
          ? std::min(window.OffsetOf(marks.back().time_ns), window.query.duration_ns)
          : window.query.duration_ns;
  const auto add = [&](int32_t thread, uint16_t name, int64_t begin_ns, int64_t until_ns) {
    if (until_ns < 0 || begin_ns >= end_ns || name >= recording->names.size()) return;
    window.profile.ranges.push_back(
        {static_cast<uint64_t>(thread), window.Name(recording->names[name]),
         std::max<int64_t>(begin_ns, 0), std::min(until_ns, end_ns), until_ns > end_ns});
  };
  // By name, since the ranges of coroutines on one thread do not nest.
  std::map<std::pair<int32_t, uint16_t>, std::vector<int64_t>> open;
  for (const probe::RangeMark& mark : marks) {
    std::vector<int64_t>& begins = open[{mark.thread, mark.name}];
    if (mark.begins) {
      begins.push_back(window.OffsetOf(mark.time_ns));
      continue;
    }
    add(mark.thread, mark.name, begins.empty() ? 0 : begins.back(), window.OffsetOf(mark.time_ns));
    if (!begins.empty()) begins.pop_back();
  }
  for (const auto& [key, begins] : open) {
    for (const int64_t begin_ns : begins) add(key.first, key.second, begin_ns, INT64_MAX);
  }
  if (totals.dropped > 0)
    throw Error("about {} were over the limit, and are missing",
                Count((totals.dropped + 1) / 2, "range"));
}

}  // namespace hangscope
