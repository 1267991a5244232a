// Many ranks' summaries, merged: each different call, track and stance once, and each group with
// the ranks that are on each track.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "schemas/summary/rank_summary.h"

namespace hangscope {

struct GroupSummary {
  struct Part {
    uint32_t track = 0;
    RankSet ranks;
    HANGSCOPE_ROW(track, ranks)
  };

  // If no rank knew the members, they are the ranks that have records of it.
  ProcessGroup group;
  bool members_known = true;
  bool active = false;  // something in it is unfinished, or has not been entered by all
  bool has_transfers = false;
  std::vector<Part> parts;  // of the members that hold any of its collectives
  HANGSCOPE_ROW(group, members_known, active, has_transfers, parts)
};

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

// One of a stance's records, as one rank has it.
struct Entry {
  uint32_t index = 0;  // among the stance's
  const Stance::Record* record = nullptr;
  const Call* call = nullptr;
  const GroupSummary* group = nullptr;
  int64_t entered_ns = 0;
  Rank peer = kNoPeer;

  bool Finished() const { return record->Finished(); }
  int64_t Sequence() const { return record->sequence; }
};

struct Summary {
  // In `memberships`, a group that has been left out.
  static constexpr uint32_t kNoGroup = UINT32_MAX;

  struct Row {
    Rank rank = 0;
    uint32_t stance = 0;
    // Where its own begin in `memberships` and `marks`. The stance says how many they are.
    uint32_t first_group = 0;
    uint32_t first_mark = 0;
    int64_t taken_ns = 0;  // on the rank's wall clock; 0 for a saved dump
    Rhythm rhythm;
    HANGSCOPE_ROW(rank, stance, first_group, first_mark, taken_ns, rhythm)
  };

  std::vector<Position> positions;  // all that is kept of an earlier look
  std::vector<Row> rows;
  std::vector<Call> calls;
  std::vector<Track> tracks;
  std::vector<Stance> stances;
  std::vector<GroupSummary> groups;  // the active ones first
  std::vector<uint32_t> memberships;
  std::vector<Mark> marks;
  std::map<Rank, std::vector<Channel>> channels;
  RankSet complete;          // their records go back to the job's start
  uint64_t fingerprint = 0;  // of the answers that it was merged from, if it was
  HANGSCOPE_MAP(positions, rows, calls, tracks, stances, groups, memberships, marks, channels,
                complete)

  // `group` is an index among the stance's. Null if it has been left out.
  const GroupSummary* GroupOf(const Row& row, uint32_t group) const {
    const uint32_t index = memberships[row.first_group + group];
    return index == kNoGroup ? nullptr : &groups[index];
  }
  // The same, for a group of the rank's records.
  const GroupSummary* GroupOf(const Row& row, const ProcessGroup& group) const;
  Entry EntryOf(const Row& row, uint32_t index) const;
  std::vector<Entry> EntriesOf(const Row& row) const;

  // Each position that a member holds, and whether their calls differ there.
  std::map<int64_t, bool> SequencesOf(const GroupSummary& group) const;
  // The last of them.
  int64_t Reach(const GroupSummary& group) const;
  bool AnyFinishedAfter(const GroupSummary& group, int64_t sequence) const;
  // Its `calls` are empty if no member holds it.
  CollectiveRow RowOf(const GroupSummary& group, int64_t sequence) const;
};

}  // namespace hangscope
