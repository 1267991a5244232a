// What is asked only of the few ranks that a finding concerns: the commands `close-up`, `holders`
// and `details`.
#pragma once

#include "schemas/payloads/ending.h"
#include "schemas/payloads/gauges.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

// One thread of a close-up waits for another. The main thread is 0, and `others` count from 1.
struct Link {
  enum How : uint8_t {
    kHoldsLock,
    kForkedLock,  // to itself: a lock that it got from its parent, and that nobody can release
    kOtherEnd,    // of a pipe
    kEnd,         // of a thread or a child
    kKeepsAlive,  // the interpreter, as a thread that is no daemon
    kShares,      // the queue, event or future
    // The collector adds these two.
    kWorker,
    kHoldsGil
  };

  uint32_t from = 0;
  uint32_t to = 0;
  How how = kHoldsLock;
  HANGSCOPE_ROW(from, to, how)
};

struct DeadChild {
  int32_t pid = 0;
  Ending ending;  // its time is 0 if unknown
  HANGSCOPE_ROW(pid, ending)
};

// A call of new_group, which every rank must make alike, member or not.
struct GroupBegun {
  RankSet members;
  std::string description;
  HANGSCOPE_ROW(members, description)
};

struct RankCloseUp {
  std::vector<StackGroup> groups;  // its main thread alone
  std::vector<StackGroup> others;
  std::vector<Link> links;
  std::vector<DeadChild> dead_children;
  std::map<int64_t, GroupBegun> groups_begun;  // the latest, by turn
  HANGSCOPE_MAP(groups, others, links, dead_children, groups_begun)
};

// A process that has a lock, has the other end of a channel, or has set a key like the one awaited.
struct Holding {
  static constexpr Rank kOutsider = -1;

  uint32_t resource = 0;  // among those asked for
  Rank rank = kOutsider;
  std::string host;
  int32_t pid = 0;
  std::string name;        // that key; or the process's, unless it is the rank itself
  bool working = false;    // known only of an outsider
  int64_t created_ns = 0;  // a lock's file, on the wall clock; 0 if unknown
  bool unread = false;     // an outsider that runs under a launcher of the job's
  HANGSCOPE_ROW(resource, rank, host, pid, name, working, created_ns, unread)
};

struct Holdings {
  std::vector<Resource> asked;
  std::vector<Holding> found;
  RankSet unanswered;
  HANGSCOPE_ROW(asked, found, unanswered)
};

struct DetailsQuery {
  Stack lines;                        // a rank gives the text of those that are its own frames
  std::optional<Frame> variables_of;  // that function, at whatever line
  bool reducers = false;              // runs code in the rank, so only for a job that is lost
  HANGSCOPE_ROW(lines, variables_of, reducers)
};

struct SourceLine {
  Frame frame;
  std::string text;
  HANGSCOPE_ROW(frame, text)
};

using NamedValues = std::map<std::string, std::string>;

struct RankDetails {
  Rank rank = 0;
  std::vector<SourceLine> source;
  NamedValues variables;
  NamedValues settings;  // versions, and NCCL's variables
  // Of its DistributedDataParallel models.
  std::vector<std::string> without_gradient;
  int64_t forward_passes = 0;
  int64_t backward_passes = 0;
  // Masked, and as Python prints it: of what has ended the rank, or else one of its threads.
  std::string traceback;
  std::string dead_thread;
  std::vector<Gauge> gauges;  // its own and its host's, if they have grown or are nearly full
  HANGSCOPE_MAP(rank, source, variables, settings, without_gradient, forward_passes,
                backward_passes, traceback, dead_thread, gauges)
};

}  // namespace hangscope
