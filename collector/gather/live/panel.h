// A few ranks that stand for many.
#pragma once

#include "schemas/snapshot/worlds.h"

namespace hangscope {

// Evenly, with the first and the last.
inline RankSet Spread(const RankSet& ranks, size_t count) {
  if (ranks.size() <= count) return ranks;
  const std::vector<Rank> all = ranks.ToVector();
  RankSet chosen;
  for (size_t i = 0; i < count; ++i) chosen.Add(all[i * (all.size() - 1) / (count - 1)]);
  return chosen;
}

// Those whose histories are fetched. Ranks step together, so a few give a world's pace.
inline RankSet PanelOf(const Worlds& worlds) {
  constexpr size_t kMostWorlds = 8;
  RankSet panel;
  for (size_t i = 0; i < worlds.size() && i < kMostWorlds && !worlds[i].IsPart(); ++i)
    panel |= Spread(worlds[i].Numbers(), i == 0 ? 32 : 8);
  return panel;
}

}  // namespace hangscope
