#include "rank_agent/agent/profile/profile_window.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {

void RecordRanges(ProfileWindow& window) {
  if (!window.rank.probe) return;  // A process's first range brings one.
  ProbeCall call = window.Start(probe::kRangesHandler, "its log of ranges");
  if (!window.SleepUntil(window.end)) return;
  call.Stop();
  const std::string reply = call.Rest(window.deadline, kMaxPartBytes).value_or("");
  std::string_view rest = reply;
  const auto totals = probe::TakeRows<probe::RangeTotals>(rest, 1);
  if (totals.empty()) return;
  const auto marks = probe::TakeRows<probe::RangeMark>(rest, totals[0].marks);
  const auto names = Split(rest, '\0');

  const int64_t end_ns =
      totals[0].full && !marks.empty()
          ? std::min(window.OffsetOf(marks.back().time_ns), window.query.duration_ns)
          : window.query.duration_ns;
  const auto add = [&](int32_t thread, uint16_t name, int64_t begin_ns, int64_t until_ns) {
    if (until_ns < 0 || begin_ns >= end_ns || name >= names.size()) return;
    window.profile.ranges.push_back(
        {static_cast<uint64_t>(thread), window.Name(std::string(names[name])),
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
  if (totals[0].dropped > 0)
    throw Error("about {} were over the limit, and are missing",
                Count((totals[0].dropped + 1) / 2, "range"));
}

}  // namespace hangscope
