#include "schemas/dumps/entry_progress.h"

#include <algorithm>
#include <set>

namespace hangscope {
namespace {

// ProcessGroupNCCL records a call before NCCL has it, and an end event that is not recorded yet
// reads as completed. Only after the launch does pg_status count the call.
bool StillConnecting(const GroupLaunches& group, const GroupCounter& counter) {
  // Transfers and collectives are counted in one place, so the number may be the previous call's.
  return !group.last.retired &&
         (counter.enqueued != group.last.number || counter.enqueued == group.number_before_last);
}

// With blocking waits it has no watchdog, and so counts nothing.
bool HasNoWatchdog(const std::map<uint32_t, GroupLaunches>& groups,
                   std::span<const GroupCounter> counters) {
  size_t launches = 0;
  for (const auto& [index, group] : groups) launches += group.count;
  return launches > 1 && !counters.empty() &&
         std::ranges::all_of(counters, [](const GroupCounter& one) { return one.enqueued < 0; });
}

}  // namespace

void SettleProgress(const std::map<uint32_t, GroupLaunches>& groups,
                    std::span<const GroupCounter> counters, bool only_active,
                    RankCollectives& collectives) {
  std::vector<CollectiveRecord>& records = collectives.records;
  const auto counter_of = [&](const ProcessGroup& group) -> const GroupCounter* {
    const auto found = std::ranges::find(counters, group.local_id, &GroupCounter::local_id);
    return group.backend != "nccl" || found == counters.end() ? nullptr : &*found;
  };
  const bool no_watchdog = HasNoWatchdog(groups, counters);
  for (const auto& [index, group] : groups) {
    ProcessGroup& described = collectives.groups[index];
    described.unconfirmed |= group.known->blocking_wait;
    const GroupCounter* counter = counter_of(described);
    if (counter == nullptr || no_watchdog || described.misnumbered ||
        !StillConnecting(group, *counter))
      continue;
    for (const size_t record : group.last.records) {
      if (records[record].Finished()) records[record].progress = Progress::kEntered;
      records[record].finished_ns = 0;
    }
  }

  std::set<uint32_t> with_later_end;
  for (size_t i = records.size(); i-- > 0;) {
    CollectiveRecord& record = records[i];
    const auto group = groups.find(record.group);
    if (group == groups.end()) continue;
    ProcessGroup& described = collectives.groups[record.group];
    const KnownGroup& known = *group->second.known;
    const bool p2p = collectives.calls[record.call].p2p;
    if (record.Finished()) {
      if (!p2p && record.finished_ns != 0 && described.backend.starts_with("nccl"))
        with_later_end.insert(record.group);
      continue;
    }
    const GroupCounter* counter = counter_of(described);
    // A communicator runs its collectives in order.
    const bool overtaken = !p2p && with_later_end.contains(record.group);
    const bool closer_left_out = only_active && p2p && counter != nullptr &&
                                 counter->completed == counter->enqueued &&
                                 counter->completed >= record.sequence;
    // Without a watchdog an entry keeps its event, which later calls use again. It then reads as
    // the last of those does, so only the dump's last call is known to be pending.
    const std::vector<size_t>& last = group->second.last.records;
    const bool unknown = no_watchdog && counter != nullptr && !overtaken &&
                         (last.empty() || last.back() + 1 < records.size() || i < last.front());
    described.unconfirmed |= unknown;
    if (overtaken || closer_left_out || unknown || known.blocking_wait || known.destroyed)
      record.progress = Progress::kFinished;
    // Unconfirmed or not, it waits for nobody now.
    if (known.destroyed && described.unconfirmed) record.finished_ns = record.entered_ns + 1;
  }
}

}  // namespace hangscope
