// The waits that NCCL's own counts of its launches show, where nothing has recorded one.
#include <cstdlib>

#include "collector/analysis/sources/sources.h"

namespace hangscope {

void AddWaitsByCounts(const Snapshot& snapshot, Facts& facts) {
  const size_t earlier = facts.waits.all.size();
  const RankSet still =
      facts.recorded ? facts.all_ranks - facts.moving : snapshot.looks.back().parked;
  const RankSet blocked = (facts.communicating.yes | facts.on_gpu) & still;
  for (const CountedGroup& group : snapshot.counted_groups) {
    if (group.by_launches.size() < 2) continue;
    const auto& [fewest, behind] = *group.by_launches.begin();
    Wait wait{.type = Wait::kByCounts, .sequence = fewest, .missing = behind & facts.all_ranks};
    for (const auto& [count, ranks] : group.by_launches) wait.waiters |= (ranks - behind) & blocked;
    const auto in_its_world = [&, world = facts.WorldsOf(wait.waiters)](const Wait& other) {
      return Overlap(other.waiters, world);
    };
    if (wait.waiters.empty() || wait.missing.empty() ||
        std::ranges::any_of(std::span(facts.waits.all).first(earlier), in_its_world))
      continue;
    wait.counted = &group;
    wait.may_be_queued = true;
    wait.seconds = facts[wait.waiters.First()].still_seconds;
    facts.communicating.Set(wait.missing & facts.elsewhere, false);
    facts.working.no = facts.working.no - (facts.WorldsOf(wait.waiters) - still);
    AddWait(std::move(wait), std::strtoull(group.hash.c_str(), nullptr, 16), facts);
  }
}

}  // namespace hangscope
