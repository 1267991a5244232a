// Merges the agents' answers to `look` and `stacks` as they arrive. It does no I/O.
#pragma once

#include <unordered_map>

#include "schemas/base/rank_runs.h"
#include "schemas/bus/messages.h"
#include "schemas/payloads/look.h"
#include "schemas/summary/merger.h"

namespace hangscope {

// What one look leaves for the next, so that agents need send only what has changed.
struct KeptPieces {
  std::unordered_map<uint64_t, std::string> bytes;
  std::unordered_map<Rank, std::vector<uint64_t>> of_agent;  // by its first rank

  // Tells each agent which pieces of its last answer are here.
  void Announce(std::vector<Share>& shares) const;
};

struct GatheredLook {
  Summary summary;
  // If no rank has moved since the earlier summary, there is no new one: only when each was read,
  // by rank.
  std::optional<std::vector<int64_t>> taken_again_ns;
  // Only those that were asked for. `unanswered` is for the summaries too.
  Gathered<std::vector<RankCollectives>> records;
  Gathered<StacksAnswer> stacks;
  Communicators communicators;  // of a new summary, for the records
  KeptPieces pieces;

  // Leaves `earlier` with only its positions.
  Summary TakeSummary(Summary& earlier);
};

class LookGatherer {
 public:
  // `fingerprint` is that of the earlier summary.
  LookGatherer(size_t expected_ranks, KeptPieces earlier, uint64_t fingerprint);

  // Throws Error.
  void Add(const RankSet& ranks, std::string_view payload);
  // `unanswered` gave no part at all. `world` is empty unless all ranks were asked.
  GatheredLook Finish(const std::vector<Unanswered>& unanswered, const RankSet& world) &&;

 private:
  // Groups with one piece of frames, which they lack until the end.
  struct Alike {
    Stack frames;
    StackMerger mains;
    StackMerger others;
  };

  struct AgentSummaries {
    RankSet ranks;
    uint64_t piece;
    std::vector<int64_t> taken_ns;
  };

  void Keep(const RankSet& ranks, std::vector<Piece> pieces);
  std::string BytesOf(uint64_t piece) const;
  void Merge(const AgentSummaries& agent);
  void FinishSummary(const RankSet& world);
  void AddStacks(const RankSet& ranks, const LookAnswer& part);

  const size_t expected_ranks_;
  KeptPieces earlier_;
  const uint64_t earlier_fingerprint_;
  uint64_t fingerprint_ = 0;
  // Not merged until it is known that some other agent has news.
  std::vector<AgentSummaries> unchanged_;
  RunExpander sets_;
  SummaryMerger merger_;
  std::unordered_map<uint64_t, uint32_t> stances_;
  std::map<uint64_t, Alike> stacks_;
  GatheredLook look_;
};

}  // namespace hangscope
