// A straggler among ranks that send and receive, whose calls cannot be paired once a recorder has
// wrapped.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

// Stages are seldom quite even.
constexpr double kLeastExcess = 0.25;
constexpr double kLeastOwnShare = 0.8;
constexpr double kLeastPeersShare = 0.05;

// Of the others in its stage.
float MostIdleTwin(const Facts& facts, Rank rank) {
  float most = 0;
  for (const Pipeline& pipeline : facts.pipelines) {
    for (const RankSet& stage : pipeline) {
      if (!stage.Contains(rank)) continue;
      for (const Rank twin : (stage - RankSet{rank}).ToVector())
        most = std::max(most, facts[twin].row->rhythm.free.share);
    }
  }
  return most;
}

}  // namespace

// Its whole pipeline is late for every collective, so it shows only as the one that works longer
// than the others of its stage.
std::optional<StragglerDetail> FindSlowReplica(const Facts& facts) {
  for (const Pipeline& pipeline : facts.pipelines) {
    std::vector<std::pair<double, Rank>> by_work;
    RankSet all;
    for (const RankSet& stage : pipeline) all |= stage;
    for (const auto& [rank, workload] : facts.workloads) {
      if (all.Contains(rank) && !workload.by_idle_time) by_work.emplace_back(workload.work, rank);
    }
    if (by_work.size() < 3) continue;
    std::ranges::sort(by_work, std::greater());
    const auto [work, rank] = by_work.front();
    const Workload& its = facts.workloads.at(rank);
    const RankSet& stage = *std::ranges::find_if(
        pipeline, [&, rank = rank](const RankSet& one) { return one.Contains(rank); });
    const auto twin = std::find_if(by_work.begin() + 1, by_work.end(),
                                   [&](const auto& other) { return stage.Contains(other.second); });
    const double price = work - by_work[1].first;
    if (twin == by_work.end() || price < kLeastPrice || work < (1 + kLeastExcess) * twin->first ||
        !BeyondNoise(work - twin->first, its.noise, facts.workloads.at(twin->second).noise))
      continue;
    StragglerDetail found{.worst = rank,
                          .mean_seconds = (work - twin->first) * its.step_seconds,
                          .span_seconds = its.seconds,
                          .share = price,
                          .peers = all,
                          .basis = StragglerDetail::kByWork};
    const SpotShares& usual = facts.workloads.at(twin->second).spots;
    SpotShares more = its.spots;
    AddShares(usual, -1, more);
    if (const auto line = PlaceOf(GreatestFunction(more)); line && !usual.empty())
      found.lost = {*line, ShareOfFunction(its.spots, *line), ShareOfFunction(usual, *line)};
    return found;
  }
  return std::nullopt;
}

// The one rank that has long had nothing pending, while its peers nearly always have.
std::optional<StragglerDetail> FindLeastIdle(const Facts& facts) {
  std::optional<StragglerDetail> worst;
  for (const GroupSummary& group : facts.summary->groups) {
    const RankSet& members = group.group.members;
    if (!group.has_transfers || !facts.TraitsOf(group).host_runs_ahead || members.size() < 2)
      continue;
    std::vector<std::pair<FreeTime, Rank>> stages;
    for (const Rank rank : (members & facts.all_ranks).ToVector()) {
      const Summary::Row* row = facts[rank].row;
      if (row != nullptr && row->rhythm.free.steady) stages.emplace_back(row->rhythm.free, rank);
    }
    if (stages.size() < members.size()) continue;
    std::ranges::sort(stages, {}, [](const auto& stage) { return -stage.first.share; });
    const auto& [its, rank] = stages.front();
    const double excess = its.share - std::max(stages[1].first.share, MostIdleTwin(facts, rank));
    // Its kernels, where they are known, say more.
    if (facts.workloads.contains(rank) && !facts.workloads.at(rank).by_idle_time) continue;
    // A recv that is posted ahead is timed as a wait, so its rank seems never to work.
    if (its.timed && (its.share < kLeastOwnShare || stages.back().first.share < kLeastPeersShare))
      continue;
    if (its.both_ways && excess >= (worst ? worst->share : kLeastExcess))
      worst = {.worst = rank,
               .span_seconds = its.seconds,
               .share = excess,
               .peers = members,
               .basis = StragglerDetail::kByIdleTime};
  }
  return worst;
}

}  // namespace hangscope
