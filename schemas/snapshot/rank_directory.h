// Where each process runs, for looking up by its number.
#pragma once

#include <map>
#include <string>

#include "schemas/base/clock_offset.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

struct PlacedRank {
  ProcessInfo info;
  std::string host;
  int64_t heard_ms_ago = 0;
  ClockOffset clock;
  // In a look, an entry also stands for the ranks after it that differ only in their pids. They are
  // alive and have no ending.
  std::vector<int32_t> next_pids;
  HANGSCOPE_ROW(info, host, heard_ms_ago, clock, next_pids)
};

using RankDirectory = std::map<Rank, PlacedRank>;

RankSet RanksOf(const RankDirectory::value_type& entry);
// With that rank's own pid.
std::optional<PlacedRank> Find(const RankDirectory& directory, Rank rank);
// The entries that stand for any of these ranks.
std::vector<const RankDirectory::value_type*> EntriesFor(const RankDirectory& directory,
                                                         const RankSet& ranks);

}  // namespace hangscope
