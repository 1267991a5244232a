#include "schemas/summary/free_time.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace hangscope {

FreeTime FreeTimeOf(const RankCollectives& rank) {
  constexpr int64_t kEnoughNs = 2'500'000'000;
  constexpr int64_t kLeastSteps = 8;
  const auto& records = rank.records;
  auto last =
      std::find_if(records.rbegin(), records.rend(), std::mem_fn(&CollectiveRecord::Finished));
  if (last == records.rend()) return {};
  const int64_t end = last->entered_ns;
  int64_t longest_gap = 0;
  int64_t pending = 0;
  int64_t timed = 0;
  int64_t since = end;
  bool sends = false;
  bool receives = false;
  for (++last; last != records.rend(); ++last) {
    if (end - since >= std::max(kEnoughNs, kLeastSteps * longest_gap)) break;
    const int64_t later = std::exchange(since, last->entered_ns);
    longest_gap = std::max(longest_gap, later - since);
    const bool by_plugin = last->started_ns != 0 && last->Finished();
    // A batch's members share one kernel.
    if (by_plugin ? last->finished_ns != last[-1].finished_ns
                  : last->duration_ns != last[-1].duration_ns)
      timed += by_plugin ? last->finished_ns - last->started_ns : last->duration_ns;
    pending +=
        (last->finished_ns == 0 ? later
                                : std::clamp(last->finished_ns, since, std::max(since, later))) -
        since;
    const Call& call = rank.calls[last->call];
    sends |= call.p2p && call.operation == "send";
    receives |= call.p2p && call.operation == "recv";
  }
  const int64_t span = end - since;
  if (span <= 0) return {};
  const float busy = static_cast<float>(timed > 0 ? timed : pending) / static_cast<float>(span);
  return {std::max(1 - busy, 0.0F), static_cast<float>(span) / 1e9F,
          span >= (kLeastSteps - 2) * longest_gap, sends && receives, timed > 0};
}

}  // namespace hangscope
