// The groups that matter most, each with the rows around the place where its members part.
#include <algorithm>
#include <array>
#include <set>

#include "collector/report/views/views.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"
#include "schemas/summary/group_table.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

constexpr size_t kMostGroups = 64;
constexpr size_t kRowsBefore = 5;
constexpr size_t kRowsAfter = 8;
constexpr size_t kMostItems = 12;

template <typename Item>
std::span<const Item> FirstFew(const std::vector<Item>& items) {
  return std::span(items).first(std::min(items.size(), kMostItems));
}

// Ranks answer moments apart, so rows differ in a healthy job too. Only a finding's are marked.
const Parting* PartingIn(const GroupTable& table, const Diagnosis& diagnosis) {
  for (const WordedFinding& finding : diagnosis.findings) {
    for (const Parting& parting : finding.partings) {
      if (SameGroup(parting.group, table.group) && parting.group.members == table.group.members &&
          table.Row(parting.sequence) != nullptr)
        return &parting;
    }
  }
  return nullptr;
}

Json RowView(const CollectiveRow& row, const RankSet& members) {
  // A strided group's ranges would fill most of the picture.
  const auto text = [&](const RankSet& ranks) {
    return ranks == members ? "all" : ranks.ToString();
  };
  const auto call_view = [&](const CallVariant& variant) {
    return Json{{"operation", DescribeOperation(*variant.call)},
                {"inputs", Describe(variant.call->inputs)},
                {"ranks", text(variant.ranks)}};
  };
  return {{"sequence", row.sequence},
          {"calls", JsonArray(FirstFew(row.calls), call_view)},
          {"more_calls", row.calls.size() - FirstFew(row.calls).size()},
          {"finished", text(row.finished)},
          {"inside", text(row.entered - row.finished)},
          {"missing", row.missing.ToString()},
          {"unknown", row.unknown.ToString()}};
}

// Those around the parting and around the first unfinished one, or else the latest.
Json RowsView(const GroupTable& table, const CollectiveRow* parting) {
  const std::vector<CollectiveRow>& rows = table.rows;
  const size_t active = std::ranges::find_if(rows, &CollectiveRow::Active) - rows.begin();
  const size_t parted = parting != nullptr ? parting - rows.data() : active;
  Json view = Json::array();
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto near = [&](size_t to, size_t after) {
      return i + kRowsBefore >= to && i <= to + after;
    };
    if (near(active, kRowsAfter) || near(parted, 2))
      view.push_back(RowView(rows[i], table.group.members));
  }
  return view;
}

Json GroupView(const GroupTable& table, const Parting* parting) {
  const auto transfer_view = [](const Transfer& transfer) {
    return Json{{"rank", transfer.rank},
                {"operation", DescribeOperation(transfer.call)},
                {"inputs", Describe(transfer.call.inputs)}};
  };
  const auto transfers = FirstFew(table.unfinished_transfers);
  Json divergence;
  if (parting != nullptr) divergence = {{"sequence", parting->sequence}, {"why", parting->why}};
  return {{"name", Printable(table.group.name)},
          {"description", Printable(table.group.description)},
          {"backend", Printable(table.group.backend)},
          {"members", table.group.members.ToString()},
          {"members_known", table.members_known},
          {"active", table.Active()},
          {"divergence", divergence},
          {"rows", RowsView(table, parting != nullptr ? table.Row(parting->sequence) : nullptr)},
          {"transfers", JsonArray(transfers, transfer_view)},
          {"more_transfers", table.unfinished_transfers.size() - transfers.size()}};
}

}  // namespace

Json CollectivesView(const Summary& summary, const Diagnosis& diagnosis) {
  std::set<std::pair<std::string_view, RankSet>> parted;
  for (const WordedFinding& finding : diagnosis.findings) {
    for (const Parting& parting : finding.partings)
      parted.emplace(parting.group.name, parting.group.members);
  }
  const RankSet implicated = diagnosis.Implicated();
  std::array<std::vector<const GroupSummary*>, 3> by_interest;
  for (const GroupSummary& one : summary.groups) {
    const ProcessGroup& group = one.group;
    by_interest[!Overlap(group.members, implicated)            ? 2
                : parted.contains({group.name, group.members}) ? 0
                                                               : 1]
        .push_back(&one);
  }
  std::vector<const GroupSummary*> groups;
  for (const auto& some : by_interest) groups.insert(groups.end(), some.begin(), some.end());
  groups.resize(std::min(groups.size(), kMostGroups));
  const auto view = [&](const GroupTable& table) {
    return GroupView(table, PartingIn(table, diagnosis));
  };
  return {{"groups", JsonArray(Tabulate(summary, groups), view)},
          {"count", summary.groups.size()},
          {"active", std::ranges::count(summary.groups, true, &GroupSummary::active)}};
}

Json RecordsView(const RankCollectives& records) {
  RankCollectives recent = records;
  KeepRecentRecords(recent, kMostItems);
  const size_t count = std::min(recent.records.size(), 4 * kMostItems);
  return JsonArray(std::span(recent.records).last(count), [&](const CollectiveRecord& record) {
    const Call& call = recent.calls[record.call];
    return Json{{"group", Describe(recent.groups[record.group])},
                {"sequence", record.sequence},
                {"operation", DescribeOperation(call)},
                {"inputs", Describe(call.inputs)},
                {"finished", record.Finished()},
                {"age_seconds",
                 recent.taken_ns == 0
                     ? Json()
                     : Json(static_cast<double>(recent.taken_ns - record.entered_ns) / 1e9)}};
  });
}

}  // namespace hangscope
