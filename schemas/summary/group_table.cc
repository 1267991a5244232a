#include "schemas/summary/group_table.h"

#include <algorithm>
#include <unordered_map>

#include "schemas/summary/merger.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

void AddDeviceTimes(const Summary& summary, const RankCollectives& rank,
                    std::vector<GroupTable>& tables) {
  const auto& own = *std::ranges::lower_bound(summary.rows, rank.rank, {}, &Summary::Row::rank);
  for (const CollectiveRecord& record : rank.records) {
    const int64_t time = DeviceNs(record);
    if (time <= 0 || rank.calls[record.call].p2p) continue;
    const GroupSummary* group = summary.GroupOf(own, rank.groups[record.group]);
    if (group == nullptr) continue;
    auto& rows = tables[group - summary.groups.data()].rows;
    const auto row = std::ranges::lower_bound(rows, record.sequence, {}, &CollectiveRow::sequence);
    if (row != rows.end() && (row->device_ns == 0 || time < row->device_ns)) row->device_ns = time;
  }
}

}  // namespace

bool GroupTable::Active() const {
  return !unfinished_transfers.empty() || std::ranges::any_of(rows, &CollectiveRow::Active);
}

const CollectiveRow* GroupTable::Row(int64_t sequence) const {
  const auto row = std::ranges::lower_bound(rows, sequence, {}, &CollectiveRow::sequence);
  return row != rows.end() && row->sequence == sequence ? &*row : nullptr;
}

std::vector<GroupTable> Tabulate(const Summary& summary,
                                 std::span<const GroupSummary* const> groups) {
  std::vector<GroupTable> tables;
  std::unordered_map<const GroupSummary*, size_t> places;
  for (const GroupSummary* group : groups) {
    if (group->active && group->has_transfers) places[group] = tables.size();
    GroupTable& table = tables.emplace_back(GroupTable{group->group, group->members_known});
    for (const auto& [sequence, differ] : summary.SequencesOf(*group))
      table.rows.push_back(summary.RowOf(*group, sequence));
  }
  if (places.empty()) return tables;
  for (const Summary::Row& row : summary.rows) {
    for (const Entry& entry : summary.EntriesOf(row)) {
      if (!entry.call->p2p || entry.Finished() || !places.contains(entry.group)) continue;
      Transfer transfer{row.rank, entry.Sequence(), *entry.call};
      transfer.call.peer = entry.peer;
      tables[places[entry.group]].unfinished_transfers.push_back(std::move(transfer));
    }
  }
  return tables;
}

std::vector<GroupTable> Tabulate(std::span<const RankCollectives> ranks) {
  const auto summary = std::make_shared<const Summary>(Summarise(ranks));
  std::vector<const GroupSummary*> groups;
  for (const GroupSummary& group : summary->groups) groups.push_back(&group);
  std::vector<GroupTable> tables = Tabulate(*summary, groups);
  for (GroupTable& table : tables) table.summary = summary;
  for (const RankCollectives& rank : ranks) AddDeviceTimes(*summary, rank, tables);
  return tables;
}

void KeepRecentRows(std::vector<GroupTable>& tables, size_t count) {
  for (GroupTable& table : tables) {
    size_t settled = table.rows.size() - std::ranges::count_if(table.rows, &CollectiveRow::Active);
    std::erase_if(table.rows,
                  [&](const CollectiveRow& row) { return !row.Active() && settled-- > count; });
  }
  std::erase_if(tables,
                [](const GroupTable& table) { return table.rows.empty() && !table.Active(); });
}

}  // namespace hangscope
