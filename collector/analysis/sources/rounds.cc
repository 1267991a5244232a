// How long each member of a group has taken to come to each of its meetings.
#include <algorithm>
#include <utility>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/operations.h"
#include "schemas/summary/step_finder.h"

namespace hangscope {
namespace {

struct Arrival {
  const CollectiveRecord* record;
  int64_t time_ns;  // on the broker's clock
};
// By sequence number, in the order of the ranks.
using Rows = std::map<int64_t, std::vector<Arrival>>;

void AddArrivals(const Facts& facts, const RankFacts& its, const GroupSummary& group, Rows& rows) {
  const RankCollectives& records = *its.records;
  std::vector<bool> of_group;
  of_group.reserve(records.groups.size());
  for (const ProcessGroup& own : records.groups)
    of_group.push_back(facts.summary->GroupOf(*its.row, own) == &group);
  for (const CollectiveRecord& record : records.records) {
    if (of_group[record.group] && NeedsEveryMember(records.calls[record.call]))
      rows[record.sequence].push_back({&record, ArrivalOf(record) - its.placed->clock.offset_ns});
  }
}

// On a GPU nothing says which collectives overlap the work, but the last of a step cannot.
void KeepEndsOfSteps(const std::vector<RoundEnd>& ends, Rows& rows) {
  std::erase_if(rows, [&](const auto& row) {
    return std::ranges::count(ends, ArrivalOf(*row.second.front().record), &RoundEnd::time_ns) == 0;
  });
  for (auto& [sequence, row] : rows) {
    const Arrival last = std::ranges::max(row, {}, &Arrival::time_ns);
    const int64_t spread = last.time_ns - std::ranges::min(row, {}, &Arrival::time_ns).time_ns;
    const bool timed =
        std::ranges::all_of(row, [](const Arrival& one) { return DeviceNs(*one.record) > 0; });
    // A late host costs nothing while its GPU has work queued, and then the call ends late too.
    const bool costly = last.record->finished_ns != 0 &&
                        2 * (last.record->finished_ns - last.record->entered_ns) < spread;
    for (Arrival& one : row) {
      if (timed || !costly) one.time_ns = last.time_ns - (timed ? DeviceNs(*one.record) : 0);
    }
  }
}

// A member that went on to the next call before the last had come to this one was not held up.
void KeepThoseThatHoldUp(Rows& rows) {
  for (auto row = rows.begin(); row != rows.end();) {
    const auto next = std::next(row);
    const bool held =
        next != rows.end() && std::ranges::min(next->second, {}, &Arrival::time_ns).time_ns >=
                                  std::ranges::max(row->second, {}, &Arrival::time_ns).time_ns;
    row = held ? next : rows.erase(row);
  }
}

Rounds RoundsOf(const Facts& facts, const GroupSummary& group, const std::vector<Rank>& members) {
  Rows rows;
  for (const Rank rank : members) AddArrivals(facts, facts[rank], group, rows);
  std::erase_if(rows, [&](const auto& row) { return row.second.size() != members.size(); });
  const std::vector<RoundEnd> ends = StepFinder().Add(BeatsOf(*facts[members.front()].records));
  if (facts.TraitsOf(group).host_runs_ahead) {
    KeepEndsOfSteps(ends, rows);
  } else {
    KeepThoseThatHoldUp(rows);
  }
  Rounds rounds;
  if (rows.empty()) return rounds;
  const int64_t oldest_ns = rows.rbegin()->second.front().time_ns -
                            static_cast<int64_t>(1e9 * facts.workloads.at(members.front()).seconds);
  // The meetings of one step are added up, in which the jitter of each evens out.
  std::vector<float> work(members.size());
  auto end = ends.begin();
  int64_t met_ns = 0;
  for (const auto& [sequence, row] : rows) {
    if (row.front().time_ns < oldest_ns) continue;
    for (size_t i = 0; i < members.size(); ++i)
      work[i] += static_cast<float>(row[i].time_ns - met_ns) / 1e9F;
    met_ns = std::ranges::max(row, {}, &Arrival::time_ns).time_ns;
    const auto later =
        std::ranges::upper_bound(ends, ArrivalOf(*row.front().record), {}, &RoundEnd::time_ns);
    if (std::exchange(end, later) == later && !ends.empty()) continue;
    for (size_t i = 0; i < members.size(); ++i) {
      if (!rounds.cuts_ns.empty()) rounds.work[members[i]].push_back(work[i]);
      work[i] = 0;
    }
    rounds.cuts_ns.push_back(met_ns);
  }
  return rounds;
}

}  // namespace

void AddRoundsByArrival(Facts& facts) {
  constexpr size_t kMostGroups = 16;
  RankSet known;
  for (const auto& [rank, workload] : facts.workloads) {
    if (facts[rank].records != nullptr && facts[rank].placed != nullptr) known.Add(rank);
  }
  if (known.size() < 2) return;
  for (const GroupSummary& group : facts.summary->groups) {
    const RankSet members = group.group.members & known;
    if (members.size() < 2 || group.group.misnumbered) continue;
    Rounds rounds = RoundsOf(facts, group, members.ToVector());
    if (!rounds.work.empty()) facts.rounds.push_back(std::move(rounds));
    if (facts.rounds.size() == kMostGroups) return;
  }
}

}  // namespace hangscope
