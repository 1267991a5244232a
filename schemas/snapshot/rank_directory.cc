#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

RankSet RanksOf(const RankDirectory::value_type& entry) {
  RankSet ranks;
  ranks.AddRange(entry.first, entry.first + static_cast<Rank>(entry.second.next_pids.size()));
  return ranks;
}

std::optional<PlacedRank> Find(const RankDirectory& directory, Rank rank) {
  const auto entries = EntriesFor(directory, {rank});
  if (entries.empty()) return std::nullopt;
  auto [first, placed] = *entries.front();
  if (rank > first) placed.info.pid = placed.next_pids[rank - first - 1];
  placed.next_pids.clear();
  return placed;
}

std::vector<const RankDirectory::value_type*> EntriesFor(const RankDirectory& directory,
                                                         const RankSet& ranks) {
  std::vector<const RankDirectory::value_type*> entries;
  for (const auto& [first, last] : ranks.Ranges()) {
    auto entry = directory.upper_bound(first);
    if (entry != directory.begin()) --entry;
    for (; entry != directory.end() && entry->first <= last; ++entry) {
      if (entry->first + std::ssize(entry->second.next_pids) >= first &&
          (entries.empty() || entries.back() != &*entry))
        entries.push_back(&*entry);
    }
  }
  return entries;
}

}  // namespace hangscope
