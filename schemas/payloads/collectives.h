// One rank's recent collectives, whichever recorder they came from. A training loop repeats a few
// calls, so records point into small tables and stay a few dozen bytes each.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"
#include "schemas/payloads/ending.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

inline constexpr std::string_view kDefaultGroup = "0";

// An empty name means that the group cannot be told from others on other ranks.
// Ranks agree on (name, backend). A group with two backends counts each one's calls apart.
struct ProcessGroup {
  std::string name;
  std::string backend;      // "nccl", "gloo", ...
  std::string description;  // PyTorch's group_desc; empty where it says "undefined"
  RankSet members;          // global ranks; empty if this rank does not know them
  int32_t local_id = -1;    // this rank's own number for it, which its counters go by
  // Members number its collectives differently, as when sends advance them in torch before 2.6.
  bool misnumbered = false;
  // For a communicator that our NCCL plugin saw. Its members and its calls' peers are known only
  // once all ranks' positions have been joined; until then a peer is a position.
  int32_t size = 0;
  std::vector<int32_t> positions;  // several if the process drives several GPUs
  bool duplicate = false;          // PyTorch's recorder has the same calls
  // A finished record may only have been launched, or given up.
  bool unconfirmed = false;
  HANGSCOPE_MAP(name, backend, description, members, local_id, misnumbered, size, positions,
                duplicate, unconfirmed)
};

struct TensorShape {
  std::string dtype;  // as PyTorch's recorder spells it: "Float", "BFloat16"
  std::vector<int64_t> sizes;
  HANGSCOPE_MAP(dtype, sizes)
  auto operator<=>(const TensorShape&) const = default;
};

inline constexpr int32_t kNoPeer = -1;

// What was asked for.
struct Call {
  std::string operation;  // without backend or peers: "all_reduce", "send", "coalesced"
  std::vector<TensorShape> inputs;
  std::vector<TensorShape> outputs;
  bool p2p = false;
  int32_t peer = kNoPeer;  // the global rank at the other end of a send or recv
  int32_t root = -1;       // a position in the group, if known
  std::string algorithm;   // NCCL's choice, such as "RING/LL", if known
  HANGSCOPE_MAP(operation, inputs, outputs, p2p, peer, root, algorithm)
  auto operator<=>(const Call&) const = default;
};

enum class Progress : uint8_t { kEntered = 0, kStarted = 1, kFinished = 2 };

inline constexpr int32_t kNoSite = -1;

struct CollectiveRecord {
  uint32_t group = 0;  // index into RankCollectives::groups
  uint32_t call = 0;   // index into RankCollectives::calls
  // From 1 in each group. Sends and recvs count apart, and only within their own rank.
  int64_t sequence = 0;
  int64_t entered_ns = 0;  // on the rank's wall clock
  Progress progress = Progress::kEntered;
  int32_t site = kNoSite;   // index into RankCollectives::sites
  int64_t finished_ns = 0;  // 0 if unknown
  // When its work began, on the device as a rule. If known, `finished_ns` is exact too.
  int64_t started_ns = 0;
  int64_t duration_ns = 0;  // on the device, by PyTorch's timing events; 0 if unknown
  uint32_t thread = 0;      // see ThreadMark; it stays on the rank's host
  HANGSCOPE_ROW(group, call, sequence, entered_ns, progress, site, finished_ns, started_ns,
                duration_ns)

  bool Finished() const { return progress == Progress::kFinished; }
};

// Puts its times on a clock that is behind by that much.
inline void MoveBack(CollectiveRecord& record, int64_t offset_ns) {
  for (int64_t* time : {&record.entered_ns, &record.started_ns, &record.finished_ns}) {
    if (*time != 0) *time -= offset_ns;
  }
}

// Tells a process's threads apart by their pthread_t. 0 stands for an unknown one.
inline uint32_t ThreadMark(uint64_t thread) {
  return static_cast<uint32_t>(thread >> 12);
}

// PyTorch's pg_status. It outlasts the records, but counts sends and recvs too.
struct GroupCounter {
  int32_t local_id = 0;
  int64_t enqueued = 0;
  int64_t completed = 0;
  HANGSCOPE_ROW(local_id, enqueued, completed)
};

// All transfers with one peer since the job began. A recv from any source has kNoPeer.
struct Channel {
  uint32_t group = 0;
  int32_t peer = kNoPeer;
  int64_t sent = 0;
  int64_t received = 0;
  HANGSCOPE_ROW(group, peer, sent, received)
};

// A call that makes, starts or destroys a group. It waits for other ranks, and leaves no record.
struct Setup {
  enum Call : uint8_t { kNone, kNewGroup, kSplitGroup, kFirstUse, kDestroy };

  Call call = kNone;
  std::string group;  // the parent of a group that is being made; empty if unknown
  RankSet needs;      // empty if unknown
  // By parent, how many groups it has begun to make, which tells a rank that has yet to come to
  // such a call from one that is past it.
  std::map<std::string, int64_t> begun;
  HANGSCOPE_ROW(call, group, needs, begun)
};

// The exception that a rank was handling as it entered the barrier or destroy_process_group that it
// is still in.
struct Raising {
  std::vector<Exception> exceptions;  // empty if none
  Stack traceback;
  HANGSCOPE_ROW(exceptions, traceback)
};

// A part of the answer to `nccl-trace` is a list of these.
struct RankCollectives {
  Rank rank = 0;
  std::vector<ProcessGroup> groups;
  std::vector<Call> calls;
  std::vector<Stack> sites;               // where calls were made from
  std::vector<CollectiveRecord> records;  // oldest first
  // Older records were overwritten, so a group without records may still have been used.
  bool wrapped = false;
  std::vector<GroupCounter> counters;
  std::vector<Channel> channels;      // empty if unknown
  bool unrecorded_transfers = false;  // it sends or receives, and `records` leave that out
  // The thread that notices ends is stuck in CUDA, so its pending records may be over.
  bool ends_unseen = false;
  Setup setup;
  Raising raising;
  int64_t taken_ns = 0;        // on the rank's wall clock; 0 for a saved dump
  int64_t usual_pause_ns = 0;  // see UsualPause
  HANGSCOPE_MAP(rank, groups, calls, sites, records, wrapped, counters, channels,
                unrecorded_transfers, ends_unseen, setup, raising, taken_ns, usual_pause_ns)
};

// Indices into the tables, to which a new group or call is added.
uint32_t GroupIndex(const ProcessGroup& group, RankCollectives& into);
uint32_t CallIndex(const Call& call, RankCollectives& into);

// The second-longest gap between records: a pause that recurs, unlike that of start-up.
int64_t UsualPause(const RankCollectives& collectives);

// Keeps the last `count` records, the unfinished ones, and each group's last finished collective,
// which shows how far the rank has come.
void KeepRecentRecords(RankCollectives& collectives, size_t count);

// Moves all the ranks that it names, but its own, to where its world begins in the job's numbers.
void ShiftPeers(RankCollectives& collectives, Rank offset);

struct CollectivesQuery {
  uint32_t recent = 0;  // for KeepRecentRecords; 0 keeps all
  bool call_sites = false;
  HANGSCOPE_MAP(recent, call_sites)
};

}  // namespace hangscope
