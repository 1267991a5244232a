#include "schemas/bus/look_packer.h"

#include <algorithm>
#include <utility>

#include "schemas/base/compression.h"
#include "schemas/bus/codec.h"

namespace hangscope {

template <typename Value>
Piece PieceOf(const Value& value) {
  const std::string bytes = Encode(value);
  return {std::hash<std::string>()(bytes), Bytes{Compress(bytes)}};
}

template Piece PieceOf(const Stack&);
template Piece PieceOf(const Behaviour&);
template Piece PieceOf(const std::vector<RankSummary>&);

uint64_t LookPacker::Add(const Piece& piece) {
  if (std::ranges::find(answer_.pieces, piece.id, &Piece::id) == answer_.pieces.end())
    answer_.pieces.push_back(std::ranges::count(known_, piece.id) > 0 ? Piece{piece.id} : piece);
  return piece.id;
}

void LookPacker::AddRecords(Gathered<std::vector<RankCollectives>> records,
                            const LookQuery& query) {
  // They are read at once, and a piece must not change with their order.
  std::ranges::sort(records.answers, {}, &RankCollectives::rank);
  std::vector<RankSummary> summaries;
  for (const RankCollectives& rank : records.answers) {
    auto [behaviour, summary] = Summarise(rank, query.depth);
    summaries.emplace_back(std::move(summary)).behaviour = Add(PieceOf(behaviour));
    answer_.taken_ns.push_back(rank.taken_ns);
  }
  if (!summaries.empty()) answer_.summaries = Add(PieceOf(summaries));
  if (!query.records) records.answers.clear();
  answer_.records = std::move(records);
}

void LookPacker::AddSummaries(std::span<const Piece> pieces, std::vector<int64_t> taken_ns) {
  for (const Piece& piece : pieces) answer_.summaries = Add(piece);
  answer_.taken_ns = std::move(taken_ns);
}

void LookPacker::AddStacks(Gathered<StacksAnswer> stacks) {
  for (auto* groups : {&stacks.answers.groups, &stacks.answers.others}) {
    for (StackGroup& group : *groups)
      answer_.frames.push_back(Add(PieceOf(std::exchange(group.frames, {}))));
  }
  answer_.stacks = std::move(stacks);
}

void LookPacker::AddStacks(Gathered<StacksAnswer> stacks, std::span<const Piece* const> frames) {
  for (const Piece* piece : frames) answer_.frames.push_back(Add(*piece));
  answer_.stacks = std::move(stacks);
}

std::string LookPacker::Finish() && {
  return Encode(answer_);
}

}  // namespace hangscope
