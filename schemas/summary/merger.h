// Merges ranks' summaries as they arrive, in any order.
#pragma once

#include <span>
#include <unordered_map>

#include "schemas/summary/communicators.h"
#include "schemas/summary/summary.h"

namespace hangscope {

class SummaryMerger {
 public:
  explicit SummaryMerger(size_t expected_ranks);

  // Returns the stance's number, which any number of ranks may then use.
  uint32_t Add(Behaviour behaviour);
  // Throws Error if it does not fit that stance.
  void Add(uint32_t stance, RankSummary rank, int64_t taken_ns);

  // Once all have been added, if the NCCL plugin's positions have not been made ranks yet. Returns
  // what does the same for records.
  Communicators ResolveCommunicators(const RankSet& world);
  Summary Finish() &&;

 private:
  uint32_t GroupNumber(Rank rank, const ProcessGroup& kind, GroupName name);
  void AddParts();
  void SortGroups();

  Summary summary_;
  std::map<Call, uint32_t> calls_;
  std::map<Track, uint32_t> tracks_;
  std::unordered_multimap<uint64_t, uint32_t> groups_;
  Communicators communicators_;
};

// Of records that are all at hand.
Summary Summarise(std::span<const RankCollectives> ranks);

}  // namespace hangscope
