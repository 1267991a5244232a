#include "collector/report/collectives_report.h"

#include <fmt/core.h>

#include <map>

#include "collector/analysis/profile/traffic.h"
#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostItems = 12;

std::string Cell(const RankSet& ranks) {
  return ranks.empty() ? "-" : ranks.Brief();
}

// Calls `show` for the first `limit` items, and returns a line about the rest, if any.
template <typename Item>
std::string ShowSome(const std::vector<Item>& items, size_t limit, std::string_view noun,
                     auto show) {
  for (size_t i = 0; i < items.size() && i < limit; ++i) show(items[i]);
  if (items.size() <= limit) return "";
  return fmt::format("  ... and {} (--all shows them)\n",
                     Count(items.size() - limit, fmt::format("more {}", noun)));
}

std::optional<Bandwidth> BandwidthOf(const GroupTable& group, const CollectiveRow& row) {
  if (row.device_ns == 0 || row.Active() || row.calls.empty()) return std::nullopt;
  return BandwidthOf(*row.calls.front().call, group.group, row.device_ns);
}

void AddRow(const GroupTable& group, const CollectiveRow& row, size_t limit, TextTable& table) {
  const bool agreed = row.calls.size() == 1;
  for (size_t i = 0; i < row.calls.size() && i < limit; ++i) {
    const Call& call = *row.calls[i].call;
    const RankSet& entered = agreed ? row.entered : row.calls[i].ranks;
    std::vector<std::string> cells = {
        i == 0 ? std::to_string(row.sequence) : "",
        call.operation + (call.root < 0 ? "" : fmt::format(" (root {})", call.root)),
        Describe(call.inputs),
        Describe(call.outputs),
        Cell(entered),
        Cell(entered & row.finished),
        i == 0 ? Cell(row.missing) : ""};
    if (const auto speed = BandwidthOf(group, row); speed && i == 0)
      cells.push_back(fmt::format("{:.3g} / {:.3g}", speed->algorithm / 1e9, speed->bus / 1e9));
    table.Add(std::move(cells));
  }
  if (row.calls.size() > limit)
    table.Add({"", "... and " + Count(row.calls.size() - limit, "more variant")});
}

void AddTransfer(const Transfer& transfer, TextTable& table) {
  const Call& call = transfer.call;
  table.Add({fmt::format("p2p {}", transfer.sequence), DescribeOperation(call),
             Describe(call.inputs), Describe(call.outputs), std::to_string(transfer.rank), "-"});
}

std::string GroupText(const GroupTable& group, size_t limit) {
  const std::string& description = group.group.description;
  std::string text = fmt::format(
      "group {} ({}{}), {} {}{}\n", Printable(group.group.name),
      description.empty() ? "" : Printable(description) + ", ", Printable(group.group.backend),
      group.members_known ? "members" : "seen on", group.group.members.Brief(),
      group.group.unconfirmed ? "; finished may mean only launched" : "");
  TextTable table;
  std::vector<std::string> heads = {"SEQ",     "OPERATION", "INPUT",  "OUTPUT",
                                    "ENTERED", "FINISHED",  "MISSING"};
  if (std::ranges::any_of(group.rows, &CollectiveRow::device_ns))
    heads.emplace_back("ALG / BUS GB/s");
  table.Add(std::move(heads));
  // The first unfinished collective is the one that matters; those behind it only queue.
  const size_t settled =
      std::ranges::find_if(group.rows, &CollectiveRow::Active) - group.rows.begin();
  std::string rest = ShowSome(group.rows, settled + limit, "collective",
                              [&](const CollectiveRow& row) { AddRow(group, row, limit, table); });
  rest += ShowSome(group.unfinished_transfers, limit, "transfer",
                   [&](const Transfer& transfer) { AddTransfer(transfer, table); });
  text += table.Render("  ") + rest;
  if (!group.rows.empty() && !group.rows.back().unknown.empty()) {
    text += "  no records from " + Label(group.rows.back().unknown) + "\n";
  }
  return text;
}

Json CallJson(const Call& call) {
  const auto sizes = [](const TensorShape& tensor) { return Json(tensor.sizes); };
  const auto dtype = [](const TensorShape& tensor) { return tensor.dtype; };
  return {{"operation", call.operation},
          {"input_sizes", JsonArray(call.inputs, sizes)},
          {"input_dtypes", JsonArray(call.inputs, dtype)},
          {"output_sizes", JsonArray(call.outputs, sizes)},
          {"output_dtypes", JsonArray(call.outputs, dtype)},
          {"root", call.root < 0 ? Json() : Json(call.root)},
          {"algorithm", call.algorithm.empty() ? Json() : Json(call.algorithm)}};
}

Json RowJson(const GroupTable& group, const CollectiveRow& row) {
  Json json = {{"sequence", row.sequence},
               {"operation", row.calls.empty() ? "" : row.calls.front().call->operation},
               {"entered", ToJson(row.entered)},
               {"finished", ToJson(row.finished)},
               {"missing", ToJson(row.missing)},
               {"unknown", ToJson(row.unknown)}};
  if (const auto speed = BandwidthOf(group, row)) {
    json["algorithm_bytes_per_second"] = speed->algorithm;
    json["bus_bytes_per_second"] = speed->bus;
  }
  json["calls"] = JsonArray(row.calls, [](const CallVariant& variant) {
    Json call = CallJson(*variant.call);
    call["ranks"] = ToJson(variant.ranks);
    return call;
  });
  return json;
}

Json TransferJson(const Transfer& transfer) {
  Json json = CallJson(transfer.call);
  json["rank"] = transfer.rank;
  json["peer"] = transfer.call.peer == kNoPeer ? Json() : Json(transfer.call.peer);
  json["sequence"] = transfer.sequence;
  return json;
}

Json TableJson(const GroupTable& table) {
  return {
      {"name", table.group.name},
      {"description", table.group.description},
      {"backend", table.group.backend},
      {"members", ToJson(table.group.members)},
      {"members_known", table.members_known},
      {"ends_confirmed", !table.group.unconfirmed},
      {"collectives", JsonArray(table.rows, [&](const auto& row) { return RowJson(table, row); })},
      {"unfinished_transfers", JsonArray(table.unfinished_transfers, TransferJson)}};
}

struct SetupWaiters {
  const Setup* setup;
  RankSet ranks;
};

std::vector<SetupWaiters> SetupsOf(std::span<const RankCollectives> ranks) {
  std::map<std::tuple<Setup::Call, std::string, RankSet>, size_t> places;
  std::vector<SetupWaiters> waits;
  for (const RankCollectives& rank : ranks) {
    const Setup& setup = rank.setup;
    if (setup.call == Setup::kNone) continue;
    const auto [place, added] =
        places.try_emplace({setup.call, setup.group, setup.needs}, waits.size());
    if (added) waits.push_back({&setup});
    waits[place->second].ranks.Add(rank.rank);
  }
  return waits;
}

Json SetupJson(const SetupWaiters& wait) {
  constexpr const char* kCalls[] = {"", "new_group", "split_group", "first_use",
                                    "destroy_process_group"};
  return {{"call", kCalls[wait.setup->call]},
          {"group", wait.setup->group},
          {"ranks", ToJson(wait.ranks)},
          {"needs", ToJson(wait.setup->needs)}};
}

}  // namespace

std::string CollectivesText(const std::vector<GroupTable>& tables,
                            const std::vector<Unanswered>& unanswered, bool everything,
                            std::span<const RankCollectives> ranks) {
  const size_t limit = everything ? SIZE_MAX / 2 : kMostItems;
  const size_t active = std::ranges::count_if(tables, &GroupTable::Active);
  if (tables.empty() && !unanswered.empty())
    return "No records to show.\n" + UnansweredText(unanswered);
  std::string text = active == 0 ? "No unfinished collective in the records received.\n"
                                 : "Unfinished collectives in " + Count(active, "group") + ".\n";
  const std::string more = ShowSome(SetupsOf(ranks), limit, "wait", [&](const SetupWaiters& wait) {
    text += Sentence(fmt::format("{} {} in {}", Label(wait.ranks), Verb(wait.ranks, "is", "are"),
                                 Describe(*wait.setup))) +
            "\n";
  });
  text += more;
  const std::string rest = ShowSome(tables, limit, "group", [&](const GroupTable& table) {
    text += "\n" + GroupText(table, limit);
  });
  return text + rest + UnansweredText(unanswered);
}

std::string CollectivesJson(const std::vector<GroupTable>& tables,
                            const std::vector<Unanswered>& unanswered,
                            std::span<const RankCollectives> ranks) {
  return Serialise({{"groups", JsonArray(tables, TableJson)},
                    {"setups", JsonArray(SetupsOf(ranks), SetupJson)},
                    {"unanswered", ToJson(unanswered)}});
}

}  // namespace hangscope
