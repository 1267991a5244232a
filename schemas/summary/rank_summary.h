// A rank's records, reduced to what a verdict reads. Ranks that run one program and stand at one
// point of it have equal behaviours, so a job has few. What is a rank's own is a few numbers.
#pragma once

#include <vector>

#include "schemas/summary/free_time.h"
#include "schemas/summary/habit.h"

namespace hangscope {

// A rank's latest collectives in one group, without their times.
struct Track {
  struct Stretch {
    int64_t first = 0;  // the sequence numbers count on from this
    bool finished = false;
    std::vector<uint32_t> calls;
    HANGSCOPE_ROW(first, finished, calls)
    auto operator<=>(const Stretch&) const = default;

    int64_t Last() const { return first + std::ssize(calls) - 1; }
  };

  std::vector<Stretch> stretches;  // ascending
  HANGSCOPE_ROW(stretches)
  auto operator<=>(const Track&) const = default;

  // Null if it does not hold that collective.
  const Stretch* At(int64_t sequence) const;
};

// Where a rank stands, without the names of its groups, its peers and its times.
struct Stance {
  struct Group {
    ProcessGroup kind;  // with no name, members or positions
    uint32_t track = 0;
    bool has_transfers = false;
    bool sees_starts = false;  // so a collective that has not started has not begun on the GPU
    HANGSCOPE_ROW(kind, track, has_transfers, sees_starts)
  };
  struct Record {
    uint32_t group = 0;
    uint32_t call = 0;
    int64_t sequence = 0;
    Progress progress = Progress::kEntered;
    bool given_up = false;                   // in a group whose ends are unconfirmed
    Habit::Verdict habit = Habit::kUnknown;  // from here on
    HANGSCOPE_ROW(group, call, sequence, progress, given_up, habit)

    bool Finished() const { return progress == Progress::kFinished; }
  };

  std::vector<Group> groups;
  std::vector<Record> records;  // those that it may be waiting in, and the newest; oldest first
  std::vector<GroupCounter> counters;
  bool wrapped = false;
  // A host that runs ahead can overwrite the very transfer that holds up its GPU.
  bool lost_pending = false;
  bool unrecorded_transfers = false;
  bool ends_unseen = false;
  Setup setup;
  Raising raising;
  HANGSCOPE_ROW(groups, records, counters, wrapped, lost_pending, unrecorded_transfers, ends_unseen,
                setup, raising)
};

// A stance with the tables that it points into.
struct Behaviour {
  std::vector<Call> calls;  // without peers
  std::vector<Track> tracks;
  Stance stance;
  HANGSCOPE_ROW(calls, tracks, stance)
};

// Enough to tell, between two looks, whether a rank has moved.
struct Position {
  Rank rank = 0;
  int32_t unfinished = 0;
  int64_t newest_ns = 0;         // when it entered its last operation
  int64_t waiting_since_ns = 0;  // and its oldest unfinished collective
  HANGSCOPE_ROW(rank, unfinished, newest_ns, waiting_since_ns)
};

Position PositionOf(const RankCollectives& records);

struct Rhythm {
  int64_t earlier_ns = 0;  // when it entered the last finished operation before its newest
  int64_t usual_pause_ns = 0;
  FreeTime free;
  HANGSCOPE_ROW(earlier_ns, usual_pause_ns, free)
};

// A rank's own part of one of its stance's records.
struct Mark {
  int64_t entered_ns = 0;
  Rank peer = kNoPeer;
  HANGSCOPE_ROW(entered_ns, peer)
};

// And of one of its groups.
struct GroupName {
  std::string name;
  RankSet members;
  std::vector<int32_t> positions;
  HANGSCOPE_ROW(name, members, positions)
};

struct RankSummary {
  Position position;
  Rhythm rhythm;
  std::vector<GroupName> groups;
  std::vector<Mark> marks;
  std::vector<Channel> channels;
  uint64_t behaviour = 0;  // the piece that holds it, in an answer
  HANGSCOPE_ROW(position, rhythm, groups, marks, channels, behaviour)
};

// How far back a summary goes. What is unfinished, and each group's last finished collective, are
// always in it.
struct Depth {
  uint32_t collectives = UINT32_MAX;
  uint32_t calls = UINT32_MAX;  // different ones
  bool habits = false;          // which whoever has the records can work out later
  HANGSCOPE_ROW(collectives, calls, habits)
  auto operator<=>(const Depth&) const = default;
};

// So that a job in which no two ranks are alike still fits the collector.
Depth DepthFor(Rank world_size);

std::pair<Behaviour, RankSummary> Summarise(const RankCollectives& records, const Depth& depth);

}  // namespace hangscope
