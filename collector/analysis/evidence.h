// A snapshot, arranged by rank and with its looks compared. It points into the snapshot.
#pragma once

#include <string>
#include <vector>

#include "schemas/snapshot/snapshot.h"
#include "schemas/summary/group_summary.h"

namespace hangscope {

struct RankEvidence {
  const PlacedRank* placed = nullptr;
  const Stack* stack = nullptr;  // the latest known
  const RankCollectives* records = nullptr;
  std::vector<const GroupSummary*> tables;  // for each of its groups

  bool exited = false;
  bool stopped = false;
  bool unheard = false;
  // Its dump is older than its peers', so it says nothing of where the rank is now.
  bool stale = false;

  // It is alive and has given a stack, but not in the last look, or it joined during that look.
  bool blurred = false;

  // It issued or finished an operation between the last two looks.
  bool moving = false;
  // Operations that it entered later than this have been seen only once.
  int64_t settled_ns = INT64_MAX;
  double still_seconds = 0;    // for how long it has been seen not to move
  std::string work;            // how it is visibly working; empty if it is not
  bool spinning = false;       // it burns a core in what may be a wait for its GPU
  bool waits_for_gpu = false;  // its main thread was seen to

  bool Joined() const { return records != nullptr || (placed != nullptr && placed->info.joined); }
  bool PlainlyNotWaiting() const;
  // 0 for a saved dump.
  double AgeOf(const CollectiveRecord& record) const;
};

class Evidence {
 public:
  explicit Evidence(const Snapshot& snapshot);
  Evidence(const Evidence&) = delete;

  const Snapshot& Source() const { return snapshot_; }
  const Look& LastLook() const { return snapshot_.looks.back(); }
  // A live job of which no rank gives records, as after `attach`.
  bool StacksOnly() const { return snapshot_.live && LastLook().collectives.empty(); }
  Rank WorldSize() const { return static_cast<Rank>(ranks_.size()); }
  const std::vector<GroupSummary>& Tables() const { return tables_; }
  const RankEvidence& operator[](Rank rank) const { return ranks_[rank]; }

  // Those of `ranks` for which `test(evidence)` holds.
  template <typename Test>
  RankSet Where(const RankSet& ranks, Test test) const {
    RankSet found;
    for (const Rank rank : (ranks & world_).ToVector()) {
      if (test(ranks_[rank])) found.Add(rank);
    }
    return found;
  }
  RankSet Where(auto test) const { return Where(world_, test); }

  // A rank's records with their call sites, if any are at hand.
  const RankCollectives* WithCallSites(Rank rank) const;
  // Where `rank` made its call at this position, or null.
  const Stack* CallSite(Rank rank, const ProcessGroup& group, int64_t sequence, bool p2p) const;
  // "rank 2 (node-a, pid 4121)"
  std::string Name(const RankSet& ranks) const;

 private:
  void CompareLooks();
  void MarkStaleDumps();

  const Snapshot& snapshot_;
  std::vector<GroupSummary> tables_;
  std::vector<RankEvidence> ranks_;
  RankSet world_;
};

}  // namespace hangscope
