#include "collector/analysis/sources/witnesses.h"

#include <algorithm>

namespace hangscope {
namespace {

struct GroupPace {
  double free_shares = 0;
  int members = 0;
};

// Calls `visit` with the index of each of its groups, and how many collectives it holds there.
void ForEachGroup(const Summary& summary, const Summary::Row& row, const auto& visit) {
  const Stance& stance = summary.stances[row.stance];
  for (uint32_t index = 0; index < stance.groups.size(); ++index) {
    const GroupSummary* group = summary.GroupOf(row, index);
    if (group == nullptr) continue;
    size_t held = 0;
    for (const Track::Stretch& stretch : summary.tracks[stance.groups[index].track].stretches)
      held += stretch.calls.size();
    visit(group - summary.groups.data(), held);
  }
}

// By how much less they wait than the members of one of their groups, the most first.
std::vector<const Summary::Row*> Candidates(const Summary& summary) {
  constexpr size_t kMostCandidates = 16;
  // Far less than a straggler's lead, since ends that are noticed late hide most of that.
  constexpr double kLeastLead = 0.005;
  // A group that is hardly used, as at the start, may join ranks that do quite different work.
  constexpr size_t kLeastHeld = 4;
  std::vector<GroupPace> paces(summary.groups.size());
  for (const Summary::Row& row : summary.rows) {
    ForEachGroup(summary, row, [&](size_t group, size_t) {
      paces[group].free_shares += row.rhythm.free.share;
      ++paces[group].members;
    });
  }
  std::vector<std::pair<double, const Summary::Row*>> leads;
  for (const Summary::Row& row : summary.rows) {
    double lead = 0;
    ForEachGroup(summary, row, [&](size_t group, size_t held) {
      const double usual = paces[group].free_shares / paces[group].members;
      if (held >= kLeastHeld) lead = std::max(lead, row.rhythm.free.share - usual);
    });
    if (lead >= kLeastLead) leads.emplace_back(-lead, &row);
  }
  std::ranges::sort(leads);
  std::vector<const Summary::Row*> rows(std::min(leads.size(), kMostCandidates));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = leads[i].second;
  return rows;
}

}  // namespace

RankSet ChooseWitnesses(const Summary& summary, size_t most) {
  RankSet chosen;
  if (summary.rows.size() <= most) {
    for (const Summary::Row& row : summary.rows) chosen.Add(row.rank);
    return chosen;
  }
  for (const Summary::Row* row : Candidates(summary)) {
    chosen.Add(row->rank);
    ForEachGroup(summary, *row, [&](size_t group, size_t) {
      const RankSet& members = summary.groups[group].group.members;
      if ((chosen | members).size() <= most / 2) {
        chosen |= members;
        return;
      }
      const std::vector<Rank> all = members.ToVector();
      for (size_t i = 0; i < kWitnesses; ++i) chosen.Add(all[i * all.size() / kWitnesses]);
    });
  }
  return chosen;
}

}  // namespace hangscope
