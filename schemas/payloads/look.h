// The payloads of `look`, which asks for summaries and stacks at once. `stacks` has the same
// answer.
#pragma once

#include <optional>

#include "schemas/payloads/unanswered.h"
#include "schemas/summary/rank_summary.h"

namespace hangscope {

struct LookQuery {
  Depth depth;
  StacksQuery stacks;
  bool records = false;  // all of them, besides the summaries
  HANGSCOPE_ROW(depth, stacks, records)
};

// An encoded value that many agents, or one in many looks, are likely to give. So it is decoded
// once, and sent only to a collector that lacks it.
// The request names the pieces that it has, so agents keep no state and a lost answer is harmless.
struct Piece {
  uint64_t id = 0;             // a hash of the encoded value
  std::optional<Bytes> bytes;  // a zstd frame
  HANGSCOPE_ROW(id, bytes)
};

struct LookAnswer {
  std::vector<Piece> pieces;
  std::optional<uint64_t> summaries;  // the piece with the list of RankSummary
  std::vector<int64_t> taken_ns;      // for each of those
  Gathered<std::vector<RankCollectives>> records;
  Gathered<StacksAnswer> stacks;  // without frames
  std::vector<uint64_t> frames;   // the piece with those of each group, and then of each other
  HANGSCOPE_ROW(pieces, summaries, taken_ns, records, stacks, frames)
};

}  // namespace hangscope
