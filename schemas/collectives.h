// One rank's recent collectives, whichever recorder they came from. A training loop repeats a few
// calls, so records point into small tables and stay a few dozen bytes each.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "schemas/fields.h"
#include "schemas/rank_set.h"
#include "schemas/stacks.h"

namespace hangscope {

// Ranks agree on (name, backend). A group with two backends counts each one's calls apart.
struct ProcessGroup {
  std::string name;
  std::string backend;      // "nccl", "gloo", ...
  std::string description;  // PyTorch's group_desc; empty where it says "undefined"
  RankSet members;          // global ranks; empty if this rank does not know them
  HANGSCOPE_MAP(name, backend, description, members)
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
  HANGSCOPE_MAP(operation, inputs, outputs, p2p, peer)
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
  int32_t site = kNoSite;  // index into RankCollectives::sites
  HANGSCOPE_ROW(group, call, sequence, entered_ns, progress, site)
};

// One part of the answer to `nccl-trace`.
struct RankCollectives {
  Rank rank = 0;
  std::vector<ProcessGroup> groups;
  std::vector<Call> calls;
  std::vector<Stack> sites;               // where calls were made from
  std::vector<CollectiveRecord> records;  // oldest first
  // Older records were overwritten, so a group without records may still have been used.
  bool wrapped = false;
  HANGSCOPE_MAP(rank, groups, calls, sites, records, wrapped)
};

// Keeps each group's last finished collective, which shows how far the rank has come.
void DropFinishedRecords(RankCollectives& collectives);

struct CollectivesQuery {
  bool only_active = false;  // apply DropFinishedRecords
  HANGSCOPE_MAP(only_active)
};

}  // namespace hangscope
