// A group's collectives, row by row, for people to read.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "schemas/summary/summary.h"

namespace hangscope {

// Sends and recvs are numbered by each rank for itself, so they cannot be joined.
struct Transfer {
  Rank rank = 0;
  int64_t sequence = 0;
  Call call;
};

struct GroupTable {
  ProcessGroup group;
  bool members_known = true;
  std::vector<CollectiveRow> rows;  // ascending
  std::vector<Transfer> unfinished_transfers;
  std::shared_ptr<const Summary> summary;  // that the rows point into, unless the caller holds it

  bool Active() const;
  const CollectiveRow* Row(int64_t sequence) const;
};

std::vector<GroupTable> Tabulate(const Summary& summary,
                                 std::span<const GroupSummary* const> groups);
// With the times on the devices. Groups with something unfinished come first.
std::vector<GroupTable> Tabulate(std::span<const RankCollectives> ranks);

// Keeps the active rows and the last `count` of the others, and drops groups left with nothing.
void KeepRecentRows(std::vector<GroupTable>& tables, size_t count);

}  // namespace hangscope
