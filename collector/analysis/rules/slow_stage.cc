// A straggler in a pipeline. Sends and recvs cannot be paired once a ring has wrapped, so it shows
// as the one rank that has long had nothing pending, while its peers nearly always have.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {
namespace {

// Stages are seldom quite even.
constexpr double kLeastExcess = 0.25;
constexpr double kLeastOwnShare = 0.8;
constexpr double kLeastPeersShare = 0.05;

}  // namespace

std::optional<StragglerDetail> FindSlowStage(const Facts& facts) {
  std::optional<StragglerDetail> worst;
  for (const GroupSummary& group : facts.summary->groups) {
    const RankSet& members = group.group.members;
    if (!group.has_transfers || !facts.TraitsOf(group).host_runs_ahead || members.size() < 2)
      continue;
    std::vector<std::pair<FreeTime, Rank>> stages;
    for (const Rank rank : (members & facts.world).ToVector()) {
      const Summary::Row* row = facts[rank].row;
      if (row != nullptr && row->rhythm.free.steady) stages.emplace_back(row->rhythm.free, rank);
    }
    if (stages.size() < members.size()) continue;
    std::ranges::sort(stages, {}, [](const auto& stage) { return -stage.first.share; });
    const auto& [its, rank] = stages.front();
    const double excess = its.share - stages[1].first.share;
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
