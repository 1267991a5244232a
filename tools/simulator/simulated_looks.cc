#include "tools/simulator/simulated_looks.h"

#include <algorithm>

namespace hangscope::simulator {
namespace {

size_t FirstWith(const std::vector<Operation>& step, const auto& value, auto member) {
  return std::ranges::find(step, value, member) - step.begin();
}

}  // namespace

SimulatedLooks::SimulatedLooks(const Simulation& simulation) : simulation_(simulation) {
  std::map<std::vector<size_t>, Rank> firsts;
  for (Rank rank = 0; rank < simulation.WorldSize(); ++rank) {
    const std::vector<Operation>& step = simulation.Plan().step[rank];
    std::vector<size_t> program = {rank == simulation.Culprit()};
    for (const Operation& operation : step) {
      program.insert(program.end(),
                     {operation.call, FirstWith(step, operation.group, &Operation::group),
                      FirstWith(step, operation.peer, &Operation::peer)});
    }
    programs_.push_back(firsts.try_emplace(std::move(program), rank).first->second);
  }
}

void SimulatedLooks::AddStacks(const RankSet& ranks, const StacksQuery& query, int64_t now_ns,
                               LookPacker& packer) {
  Gathered<StacksAnswer> stacks;
  std::map<const Stack*, RankSet> alike;
  for (const Rank rank : ranks.ToVector()) {
    if (simulation_.StateOf(rank) == ProcessState::kExited) {
      AddUnanswered(stacks.unanswered, {rank}, {Reason::kExited});
      continue;
    }
    alike[&simulation_.InnerStackOf(rank, now_ns)].Add(rank);
    if (query.activity) stacks.answers.activity.push_back(simulation_.ActivityOf(rank, now_ns));
  }
  std::vector<const Piece*> frames;
  for (const auto& [inner, those] : alike) {
    stacks.answers.groups.push_back({.ranks = those, .count = std::ssize(those)});
    const auto [piece, added] = frames_.try_emplace(inner);
    if (added) piece->second = PieceOf(simulation_.StackOf(those.First(), now_ns));
    frames.push_back(&piece->second);
  }
  packer.AddStacks(std::move(stacks), frames);
}

const SimulatedLooks::Pattern& SimulatedLooks::PatternOf(Rank rank, const Depth& depth,
                                                         int64_t now_ns) {
  constexpr size_t kMostKept = 256;
  if (patterns_.size() > kMostKept) patterns_.clear();
  const auto [known, added] =
      patterns_.try_emplace({programs_[rank], simulation_.ReachOf(rank, now_ns), depth});
  Pattern& pattern = known->second;
  if (!added) return pattern;
  auto [behaviour, summary] = Summarise(simulation_.RecordsOf(rank, {}, now_ns), depth);
  pattern = {PieceOf(behaviour), std::move(summary)};
  pattern.summary.behaviour = pattern.behaviour.id;
  const Schedule& schedule = simulation_.Plan();
  for (const GroupName& group : pattern.summary.groups) {
    pattern.groups.push_back(FirstWith(schedule.step[rank], group.name, [&](const Operation& one) {
      return schedule.groups[one.group].name;
    }));
  }
  for (const Mark& mark : pattern.summary.marks)
    pattern.peers.push_back(FirstWith(schedule.step[rank], mark.peer, &Operation::peer));
  return pattern;
}

std::vector<Piece> SimulatedLooks::PiecesOf(const RankSet& ranks, const Depth& depth,
                                            int64_t now_ns) {
  std::vector<Piece> pieces;
  std::vector<RankSummary> summaries;
  for (const Rank rank : ranks.ToVector()) {
    const Pattern& pattern = PatternOf(rank, depth, now_ns);
    if (std::ranges::count(pieces, pattern.behaviour.id, &Piece::id) == 0)
      pieces.push_back(pattern.behaviour);
    const std::vector<Operation>& step = simulation_.Plan().step[rank];
    RankSummary& summary = summaries.emplace_back(pattern.summary);
    summary.position.rank = rank;
    for (size_t i = 0; i < summary.groups.size(); ++i) {
      const ProcessGroup& group = simulation_.Plan().groups[step[pattern.groups[i]].group];
      summary.groups[i] = {group.name, group.members};
    }
    for (size_t i = 0; i < summary.marks.size(); ++i)
      summary.marks[i].peer = step[pattern.peers[i]].peer;
  }
  pieces.push_back(PieceOf(summaries));
  return pieces;
}

void SimulatedLooks::AddSummaries(const RankSet& ranks, const LookQuery& query, int64_t now_ns,
                                  LookPacker& packer) {
  const auto gives_records = [&](Rank rank) { return simulation_.GivesRecords(rank); };
  if (query.records || !std::ranges::all_of(ranks.ToVector(), gives_records))
    return packer.AddRecords(RecordsOf(simulation_, ranks, {}, now_ns), query);
  std::vector taken_ns(ranks.size(), now_ns);
  if (simulation_.Moves())
    return packer.AddSummaries(PiecesOf(ranks, query.depth, now_ns), std::move(taken_ns));
  std::vector<Piece>& pieces = stuck_[{ranks, query.depth}];
  if (pieces.empty()) pieces = PiecesOf(ranks, query.depth, now_ns);
  packer.AddSummaries(pieces, std::move(taken_ns));
}

Gathered<std::vector<RankCollectives>> RecordsOf(const Simulation& simulation, const RankSet& ranks,
                                                 const CollectivesQuery& query, int64_t now_ns) {
  Gathered<std::vector<RankCollectives>> gathered;
  for (const Rank rank : ranks.ToVector()) {
    if (!simulation.InfoOf(rank).joined) {
      AddUnanswered(gathered.unanswered, {rank}, {Reason::kNotJoined});
      continue;
    }
    try {
      gathered.answers.push_back(simulation.RecordsOf(rank, query, now_ns));
    } catch (const Error& error) {
      AddUnanswered(gathered.unanswered, {rank}, Reason::Of(error));
    }
  }
  return gathered;
}

}  // namespace hangscope::simulator
