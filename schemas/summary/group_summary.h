// All ranks' records, joined by group and sequence number. A table points into those records.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schemas/payloads/collectives.h"

namespace hangscope {

struct CallVariant {
  const Call* call;
  RankSet ranks;
};

// One position in a group's sequence. Every member is in one of `entered`, `missing` and `unknown`.
struct CollectiveRow {
  int64_t sequence = 0;
  std::vector<CallVariant> calls;  // the commonest first; only ranks that still hold the record
  RankSet entered;
  RankSet finished;  // a subset of `entered`
  RankSet missing;
  RankSet unknown;  // they gave no records, or their ring has lost this group

  // The least time that a member took on the device, which is the last to come; 0 if unknown.
  int64_t device_ns = 0;

  bool Active() const { return !missing.empty() || finished != entered; }
};

// Sends and recvs are numbered by each rank for itself, so they cannot be joined.
struct Transfer {
  Rank rank = 0;
  int64_t sequence = 0;
  Call call;
};

struct GroupSummary {
  // If no rank knew the members, they are the ranks that have records of it.
  ProcessGroup group;
  bool members_known = true;
  std::vector<CollectiveRow> rows;  // ascending
  std::vector<Transfer> unfinished_transfers;
  // Each rank that has records of it, with the group's index in that rank's own list.
  std::vector<std::pair<Rank, uint32_t>> sources;

  bool Active() const;
  const CollectiveRow* Row(int64_t sequence) const;
};

// Groups with something unfinished come first.
std::vector<GroupSummary> SummariseGroups(std::span<const RankCollectives> ranks);

// Keeps the active rows and the last `count` of the others, and drops groups left with nothing.
void KeepRecentRows(std::vector<GroupSummary>& tables, size_t count);

}  // namespace hangscope
