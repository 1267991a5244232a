// What each rank is stuck in, and whom that in turn needs.
#pragma once

#include <algorithm>
#include <vector>

#include "schemas/payloads/close_up.h"
#include "schemas/payloads/ras.h"
#include "schemas/snapshot/job_log.h"
#include "schemas/summary/summary.h"

namespace hangscope {

// A lock, a store's key or a channel, with the ranks that wait for it.
struct Awaited {
  Resource resource;
  RankSet waiters;
  RankSet holders;        // of a key, those that have set the likest ones
  bool habitual = false;  // each has set more than one
  // One of the holders, or else a process outside the job.
  const Holding* holding = nullptr;
  bool unheld = false;  // every host that could hold it says that it does not
};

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
    kByReports,
    kAtExit,  // of the job, for ranks whose interpreter waits for a thread
    kResource,
    kRequest,  // for a message from outside its world: a request, or the answer to one
    kLogged    // a log says that it has timed out
  };
  // What such a wait means for the job.
  enum Need {
    kMayBeIdle,  // it is how a server, or an actor, waits for work
    kAsked,      // for an answer
    kHoldsUp     // the same, while its peers wait for it
  };

  Type type = kCollective;
  const GroupSummary* group = nullptr;  // these three are of a collective or a transfer
  const Call* call = nullptr;
  int64_t sequence = 0;
  Rank sender = kNoPeer;
  Rank receiver = kNoPeer;
  const Setup* setup = nullptr;
  const Awaited* awaited = nullptr;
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
  const LoggedWait* logged = nullptr;
  Need need = kHoldsUp;
  bool guessed = false;    // its channel does not show who has the other end
  bool timed_out = false;  // it had lasted when a rank failed through no fault of its own

  bool Unrecorded() const { return type >= kByCounts; }
  bool Presumed() const { return type >= kByStacks && type < kResource; }
  // Its members connect in it, which in a large job takes minutes after all have come.
  bool Connects() const { return type == kSetup; }
  bool Joins() const { return type == kInit || (type == kSetup && setup->call < Setup::kFirstUse); }
};

// The waits that each rank is in. Most are in one, which a vector each would cost four times over.
class WaitsByRank {
 public:
  void Resize(size_t ranks) { last_.resize(ranks, kEnd); }
  void Add(Rank rank, uint32_t wait) {
    links_.push_back({wait, last_[rank]});
    last_[rank] = links_.size() - 1;
  }
  bool Any(Rank rank) const { return last_[rank] != kEnd; }
  // The oldest first.
  std::vector<size_t> operator[](Rank rank) const {
    std::vector<size_t> waits;
    for (uint32_t link = last_[rank]; link != kEnd; link = links_[link].earlier)
      waits.push_back(links_[link].wait);
    std::ranges::reverse(waits);
    return waits;
  }

 private:
  static constexpr uint32_t kEnd = UINT32_MAX;
  struct Link {
    uint32_t wait;
    uint32_t earlier;
  };

  std::vector<uint32_t> last_;
  std::vector<Link> links_;
};

struct Waits {
  static constexpr uint32_t kNone = UINT32_MAX;

  std::vector<Wait> all;
  WaitsByRank of_rank;
  std::vector<uint32_t> first_entry;  // by rank; see Facts::FirstEntryOf
};

}  // namespace hangscope
