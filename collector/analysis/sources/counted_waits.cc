// The waits that NCCL's own counts of its launches show, where nothing has recorded one.
#include <cstdlib>

#include "collector/analysis/sources/sources.h"

namespace hangscope {

void AddWaitsByCounts(const Snapshot& snapshot, Facts& facts) {
  if (!facts.waits.all.empty()) return;
  const RankSet still = facts.recorded ? facts.world - facts.moving : snapshot.looks.back().parked;
  const RankSet blocked = (facts.communicating.yes | facts.on_gpu) & still;
  for (const CountedGroup& group : snapshot.counted_groups) {
    if (group.by_launches.size() < 2) continue;
    const auto& [fewest, behind] = *group.by_launches.begin();
    Wait wait{.type = Wait::kByCounts, .sequence = fewest, .missing = behind & facts.world};
    for (const auto& [count, ranks] : group.by_launches) wait.waiters |= (ranks - behind) & blocked;
    if (wait.waiters.empty() || wait.missing.empty()) continue;
    wait.counted = &group;
    wait.may_be_queued = true;
    wait.seconds = facts[wait.waiters.First()].still_seconds;
    facts.communicating.Set(wait.missing & facts.elsewhere, false);
    facts.working.no = facts.working.no & still;
    AddWait(std::move(wait), std::strtoull(group.hash.c_str(), nullptr, 16), facts);
  }
}

}  // namespace hangscope
