// How far a dump's entries have really come, where their own `state` misleads.
#pragma once

#include <map>
#include <span>

#include "schemas/dumps/recorder_dump.h"

namespace hangscope {

// An entry that has a state of its own: a single call, or the entry that closes a batch.
struct Launch {
  std::vector<size_t> records;  // those that share its fate
  int64_t number = 0;           // as pg_status counts it
  bool retired = false;
};

// What reading a dump has shown of one of its groups.
struct GroupLaunches {
  const KnownGroup* known = nullptr;
  size_t count = 0;
  Launch last;
  int64_t number_before_last = -1;
};

// Corrects the records of these groups, which are keyed by their index in `collectives`.
// `only_active` says that the dump may have left out what had finished.
void SettleProgress(const std::map<uint32_t, GroupLaunches>& groups,
                    std::span<const GroupCounter> counters, bool only_active,
                    RankCollectives& collectives);

}  // namespace hangscope
