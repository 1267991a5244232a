#include "collector/analysis/rules/witnesses.h"

#include <algorithm>
#include <set>

namespace hangscope {
namespace {

struct GroupPace {
  double free_shares = 0;
  int members = 0;
  const Summary::Row* freest = nullptr;
};

void ForEachGroup(const Summary& summary, const Summary::Row& row, const auto& visit) {
  for (uint32_t index = 0; index < summary.stances[row.stance].groups.size(); ++index) {
    if (const GroupSummary* group = summary.GroupOf(row, index))
      visit(group - summary.groups.data());
  }
}

}  // namespace

RankSet ChooseWitnesses(const Summary& summary) {
  constexpr size_t kMostCandidates = 16;
  // Far less than a straggler's lead, since ends that are noticed late hide most of that.
  constexpr double kLeastLead = 0.005;
  std::vector<GroupPace> paces(summary.groups.size());
  for (const Summary::Row& row : summary.rows) {
    ForEachGroup(summary, row, [&](size_t group) {
      GroupPace& pace = paces[group];
      pace.free_shares += row.rhythm.free.share;
      ++pace.members;
      if (pace.freest == nullptr || row.rhythm.free.share > pace.freest->rhythm.free.share)
        pace.freest = &row;
    });
  }
  // By how much less they wait than the members of one of their groups, negated.
  std::vector<std::pair<double, const Summary::Row*>> candidates;
  for (const Summary::Row& row : summary.rows) {
    double lead = 0;
    ForEachGroup(summary, row, [&](size_t group) {
      lead =
          std::max(lead, row.rhythm.free.share - paces[group].free_shares / paces[group].members);
    });
    if (lead >= kLeastLead) candidates.emplace_back(-lead, &row);
  }
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), kMostCandidates));

  RankSet chosen;
  std::set<size_t> groups;
  for (const auto& [lead, row] : candidates) {
    chosen.Add(row->rank);
    ForEachGroup(summary, *row, [&](size_t group) { groups.insert(group); });
  }
  for (const size_t group : groups) {
    chosen.Add(paces[group].freest->rank);
    const std::vector<Rank> members = summary.groups[group].group.members.ToVector();
    for (size_t i = 0; i < kWitnesses; ++i) chosen.Add(members[i * members.size() / kWitnesses]);
  }
  return chosen;
}

}  // namespace hangscope
