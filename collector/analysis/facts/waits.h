// What each rank is stuck in, and whom that in turn needs.
#pragma once

#include <vector>

#include "schemas/payloads/ras.h"
#include "schemas/summary/group_summary.h"

namespace hangscope {

// One operation that some ranks are in and that does not finish.
struct Wait {
  enum Type {
    kCollective,
    kTransfer,
    kInit,
    kSetup,
    kByCounts,  // of NCCL's launches
    // These two leave no record, so whom they need is a presumption.
    kByStacks,
    kByReports
  };

  Type type = kCollective;
  const GroupSummary* group = nullptr;  // these three are of a collective or a transfer
  const Call* call = nullptr;
  int64_t sequence = 0;
  Rank sender = kNoPeer;
  Rank receiver = kNoPeer;
  const Setup* setup = nullptr;
  // The same from look to look for as long as it is the same wait, and never 0.
  uint64_t position = 0;

  RankSet waiters;
  // Members that have not entered it, or of which we cannot tell.
  RankSet missing;
  // If none is missing: members that issued it, but have earlier operations to finish first.
  RankSet queued;
  RankSet finished;
  RankSet odd;  // if none is missing: those that stand out from the other members
  enum Oddity { kInRecords, kComputes, kTroubledDevice, kTroubledInNccl } oddity = kInRecords;
  const CountedGroup* counted = nullptr;
  double seconds = 0;

  bool peers_went_on = false;  // those that have finished it have finished a later one too
  // We cannot tell whom it needs: the members are unknown, or it is a recv from any source.
  bool opaque = false;
  bool may_need_fewer = false;  // than those that are missing
  bool may_be_work = false;     // on a GPU, or of a rank that has no agent
  bool may_be_queued = false;   // behind other work, on some waiter's GPU
  bool may_be_over = false;     // and not yet retired
  bool timed_out = false;       // it had lasted when a rank failed through no fault of its own

  bool Unrecorded() const { return type >= kByCounts; }
  bool Presumed() const { return type >= kByStacks; }
  // Its members connect in it, which in a large job takes minutes after all have come.
  bool Connects() const { return type == kSetup; }
  bool Joins() const { return type == kInit || (type == kSetup && setup->call < Setup::kFirstUse); }
};

struct Waits {
  std::vector<Wait> all;
  // By rank: the waits that it is in, and its oldest record that is one.
  std::vector<std::vector<size_t>> of_rank;
  std::vector<const CollectiveRecord*> first_record;
};

}  // namespace hangscope
