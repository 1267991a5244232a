// Makes an agent's answer to `look` or `stacks` from what it has read of its ranks.
#pragma once

#include <span>

#include "schemas/payloads/look.h"

namespace hangscope {

// Defined for a Stack, a Behaviour and a list of RankSummary.
template <typename Value>
Piece PieceOf(const Value& value);

class LookPacker {
 public:
  // `known` are the pieces that the collector has.
  explicit LookPacker(std::span<const uint64_t> known) : known_(known) {}

  void AddRecords(Gathered<std::vector<RankCollectives>> records, const LookQuery& query);
  void AddStacks(Gathered<StacksAnswer> stacks);
  // The same two, from pieces that are made already. The last of `pieces` has the summaries.
  void AddSummaries(std::span<const Piece> pieces, std::vector<int64_t> taken_ns);
  void AddStacks(Gathered<StacksAnswer> stacks, std::span<const Piece* const> frames);
  std::string Finish() &&;

 private:
  uint64_t Add(const Piece& piece);

  std::span<const uint64_t> known_;
  LookAnswer answer_;
};

}  // namespace hangscope
