#include "schemas/snapshot/worlds.h"

#include <algorithm>
#include <set>

namespace hangscope {

Rank RankCount(const Worlds& worlds) {
  const auto part = std::ranges::find_if(worlds, &World::IsPart);
  return part == worlds.end() ? ProcessCount(worlds) : part->first;
}

Rank ProcessCount(const Worlds& worlds) {
  return worlds.empty() ? 0 : worlds.back().first + worlds.back().size;
}

const World* WorldOf(const Worlds& worlds, Rank number) {
  const auto after = std::ranges::upper_bound(worlds, number, {}, &World::first);
  return after == worlds.begin() || number - after[-1].first >= after[-1].size ? nullptr
                                                                               : &after[-1];
}

RankSet WholeWorlds(const Worlds& worlds, const RankSet& numbers) {
  RankSet whole = numbers;
  for (const World& world : worlds) {
    if (Overlap(world.Numbers(), numbers)) whole |= world.Numbers();
  }
  return whole;
}

RankSet WholeJobs(const Worlds& worlds, const RankSet& numbers) {
  std::set<std::string_view> jobs;
  for (const World& world : worlds) {
    if (Overlap(world.Numbers(), numbers)) jobs.insert(world.ray_job);
  }
  RankSet whole = numbers;
  for (const World& world : worlds) {
    if (jobs.contains(world.ray_job)) whole |= world.Numbers();
  }
  return whole;
}

RankSet Renumbered(const RankSet& numbers, const Worlds& before, const Worlds& after) {
  RankSet renumbered;
  for (const World& old : before) {
    const RankSet its = numbers & old.Numbers();
    if (its.empty()) continue;
    const auto now =
        std::ranges::find_if(after, [&](const World& one) { return old.GoesOnAs(one); });
    if (now != after.end()) renumbered |= its.Shifted(now->first - old.first) & now->Numbers();
  }
  return renumbered;
}

}  // namespace hangscope
