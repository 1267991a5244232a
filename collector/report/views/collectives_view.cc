// The groups that matter most, each with the rows around the place where its members part.
#include <algorithm>

#include "collector/analysis/phrases.h"
#include "collector/report/views/views.h"
#include "schemas/base/text.h"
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

std::string DescribeOperation(const Call& call) {
  if (call.peer == kNoPeer) return Printable(call.operation);
  return fmt::format("{} {} {}", Printable(call.operation),
                     call.operation == "recv" ? "from" : "to", call.peer);
}

bool CallsDiffer(const CollectiveRow& row) {
  return std::ranges::any_of(row.calls, [&](const CallVariant& variant) {
    return ContractOf(*variant.call) != ContractOf(*row.calls.front().call);
  });
}

struct Parting {
  const CollectiveRow* row = nullptr;
  std::string why;
};

// Ranks answer moments apart, so rows differ in a healthy job too. Only a finding's are marked.
Parting FindParting(const GroupSummary& table, const Diagnosis& diagnosis) {
  for (const Finding& finding : diagnosis.findings) {
    const RankSet involved = finding.Implicated() & table.group.members;
    if (involved.empty() || finding.kind == Kind::kStraggler) continue;
    const auto& found = finding.first_divergence;
    if (found && found->group == Describe(table.group) && table.Row(found->sequence) != nullptr) {
      return {table.Row(found->sequence),
              fmt::format("a call from {} paired with one from {}", Describe(found->culprit),
                          Describe(found->peers))};
    }
    for (const CollectiveRow& row : table.rows) {
      if (finding.kind == Kind::kMismatch && CallsDiffer(row))
        return {&row, "the members made different calls"};
      if (const RankSet absent = involved & row.missing; !absent.empty())
        return {&row,
                fmt::format("{} {} not entered", absent.Label(), Verb(absent, "has", "have"))};
      if (const RankSet unknown = involved & row.unknown; !unknown.empty() && row.Active())
        return {&row, fmt::format("it waits, and {} gave no records", unknown.Label())};
    }
  }
  return {};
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
Json RowsView(const GroupSummary& table, const CollectiveRow* parting) {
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

Json GroupView(const GroupSummary& table, const Parting& parting) {
  const auto transfer_view = [](const Transfer& transfer) {
    return Json{{"rank", transfer.rank},
                {"operation", DescribeOperation(transfer.call)},
                {"inputs", Describe(transfer.call.inputs)}};
  };
  const auto transfers = FirstFew(table.unfinished_transfers);
  Json divergence;
  if (parting.row != nullptr)
    divergence = {{"sequence", parting.row->sequence}, {"why", parting.why}};
  return {{"name", Printable(table.group.name)},
          {"description", Printable(table.group.description)},
          {"backend", Printable(table.group.backend)},
          {"members", table.group.members.ToString()},
          {"members_known", table.members_known},
          {"active", table.Active()},
          {"divergence", divergence},
          {"rows", RowsView(table, parting.row)},
          {"transfers", JsonArray(transfers, transfer_view)},
          {"more_transfers", table.unfinished_transfers.size() - transfers.size()}};
}

}  // namespace

Json CollectivesView(const std::vector<GroupSummary>& tables, const Diagnosis& diagnosis) {
  std::vector<std::pair<const GroupSummary*, Parting>> groups;
  groups.reserve(tables.size());
  for (const GroupSummary& table : tables)
    groups.emplace_back(&table, FindParting(table, diagnosis));
  const RankSet implicated = diagnosis.Implicated();
  std::ranges::stable_sort(groups, {}, [&](const auto& group) {
    return std::pair(group.second.row == nullptr,
                     (group.first->group.members & implicated).empty());
  });
  groups.resize(std::min(groups.size(), kMostGroups));
  return {
      {"groups",
       JsonArray(groups, [](const auto& group) { return GroupView(*group.first, group.second); })},
      {"count", tables.size()},
      {"active", std::ranges::count_if(tables, &GroupSummary::Active)}};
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
