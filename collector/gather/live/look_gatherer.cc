#include "collector/gather/live/look_gatherer.h"

#include <algorithm>
#include <utility>

#include "schemas/base/compression.h"
#include "schemas/bus/codec.h"

namespace hangscope {

void KeptPieces::Announce(std::vector<Share>& shares) const {
  // So that the request stays well within a message.
  constexpr size_t kMostInAll = 500'000;
  for (Share& share : shares) {
    if (share.targets.empty()) continue;
    const auto found = of_agent.find(share.targets.front().number);
    if (found == of_agent.end()) continue;
    share.known = found->second;
    share.known.resize(std::min(share.known.size(), kMostInAll / shares.size()));
  }
}

Summary GatheredLook::TakeSummary(Summary& earlier) {
  if (!taken_again_ns) {
    earlier = {.positions = std::move(earlier.positions)};
    return std::move(summary);
  }
  summary = std::exchange(earlier, {.positions = earlier.positions});
  for (Summary::Row& row : summary.rows) row.taken_ns = taken_again_ns->at(row.rank);
  return std::move(summary);
}

LookGatherer::LookGatherer(size_t expected_ranks, KeptPieces earlier, uint64_t fingerprint)
    : expected_ranks_(expected_ranks),
      earlier_(std::move(earlier)),
      earlier_fingerprint_(fingerprint),
      merger_(expected_ranks) {}

void LookGatherer::Add(const RankSet& ranks, std::string_view payload) {
  auto part = Decode<LookAnswer>(payload, sets_);
  const bool unchanged = part.summaries && earlier_.bytes.contains(*part.summaries);
  Keep(ranks, std::move(part.pieces));
  AddStacks(ranks, part);
  if (part.summaries) {
    AgentSummaries agent{ranks - RanksOf(part.records.unanswered), *part.summaries,
                         std::move(part.taken_ns)};
    if (agent.ranks.size() != agent.taken_ns.size()) throw Error("it speaks for other ranks");
    unchanged ? unchanged_.push_back(std::move(agent)) : Merge(agent);
    fingerprint_ += *part.summaries;
  }
  std::ranges::move(part.records.answers, std::back_inserter(look_.records.answers));
  AddUnanswered(look_.records.unanswered, part.records.unanswered);
  AddUnanswered(look_.stacks.unanswered, part.stacks.unanswered);
}

void LookGatherer::Keep(const RankSet& ranks, std::vector<Piece> pieces) {
  auto& kept = look_.pieces.bytes;
  std::vector<uint64_t> ids;
  ids.reserve(pieces.size());
  for (Piece& piece : pieces) {
    if (auto old = earlier_.bytes.extract(piece.id)) kept.insert(std::move(old));
    if (piece.bytes) kept.try_emplace(piece.id, std::move(piece.bytes->value));
    if (kept.contains(piece.id)) ids.push_back(piece.id);
  }
  if (!ranks.empty()) look_.pieces.of_agent[ranks.First()] = std::move(ids);
}

std::string LookGatherer::BytesOf(uint64_t piece) const {
  const auto found = look_.pieces.bytes.find(piece);
  if (found == look_.pieces.bytes.end()) throw Error("malformed message: a piece is missing");
  return Decompress(found->second, kMaxPartBytes);
}

void LookGatherer::Merge(const AgentSummaries& agent) {
  auto summaries = Decode<std::vector<RankSummary>>(BytesOf(agent.piece), sets_);
  const auto rank_of = [](const RankSummary& one) { return one.position.rank; };
  if (!std::ranges::equal(summaries, agent.ranks.ToVector(), {}, rank_of))
    throw Error("it speaks for other ranks");
  for (size_t i = 0; i < summaries.size(); ++i) {
    const uint64_t piece = summaries[i].behaviour;
    auto stance = stances_.find(piece);
    if (stance == stances_.end())
      stance = stances_.emplace(piece, merger_.Add(Decode<Behaviour>(BytesOf(piece), sets_))).first;
    merger_.Add(stance->second, std::move(summaries[i]), agent.taken_ns[i]);
  }
}

void LookGatherer::FinishSummary(const RankSet& world) {
  if (!unchanged_.empty() && stances_.empty() && fingerprint_ == earlier_fingerprint_) {
    std::vector<int64_t>& taken_ns = look_.taken_again_ns.emplace(expected_ranks_);
    for (const AgentSummaries& agent : unchanged_) {
      auto time = agent.taken_ns.begin();
      for (const Rank rank : agent.ranks.ToVector()) taken_ns.at(rank) = *time++;
    }
    return;
  }
  for (const AgentSummaries& agent : unchanged_) {
    try {
      Merge(agent);
    } catch (const Error& error) {
      AddUnanswered(look_.records.unanswered, agent.ranks, Reason::Of(error));
    }
  }
  look_.communicators = merger_.ResolveCommunicators(world);
  look_.summary = std::move(merger_).Finish();
  look_.summary.fingerprint = fingerprint_;
}

void LookGatherer::AddStacks(const RankSet& ranks, const LookAnswer& part) {
  const StacksAnswer& stacks = part.stacks.answers;
  auto piece = part.frames.begin();
  for (const auto* groups : {&stacks.groups, &stacks.others}) {
    for (const StackGroup& group : *groups) {
      const uint64_t id = *piece++;
      auto alike = stacks_.find(id);
      if (alike == stacks_.end())
        alike = stacks_.emplace(id, Alike{Decode<Stack>(BytesOf(id))}).first;
      StackMerger& merger = groups == &stacks.groups ? alike->second.mains : alike->second.others;
      for (StackGroup& own : GroupsOf({group}, ranks)) merger.Add(std::move(own));
    }
  }
  std::vector<Activity>& activity = look_.stacks.answers.activity;
  if (!stacks.activity.empty()) activity.reserve(expected_ranks_);
  activity.insert(activity.end(), stacks.activity.begin(), stacks.activity.end());
}

GatheredLook LookGatherer::Finish(const std::vector<Unanswered>& unanswered,
                                  const RankSet& world) && {
  earlier_ = {};
  AddUnanswered(look_.records.unanswered, unanswered);
  AddUnanswered(look_.stacks.unanswered, unanswered);
  const auto with_frames = [&](StackMerger Alike::*which) {
    StackMerger merger;
    for (const auto& [id, alike] : stacks_) {
      for (StackGroup& group : (alike.*which).Groups()) {
        group.frames = alike.frames;
        merger.Add(std::move(group));
      }
    }
    return merger.Groups();
  };
  look_.stacks.answers.groups = with_frames(&Alike::mains);
  look_.stacks.answers.others = with_frames(&Alike::others);
  FinishSummary(world);
  return std::move(look_);
}

}  // namespace hangscope
