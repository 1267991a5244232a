#include "collector/report/status_report.h"

#include <fmt/core.h>

#include <set>

#include "collector/analysis/phrases.h"
#include "collector/report/devices_report.h"
#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostRanksListed = 64;

std::string Age(int64_t milliseconds) {
  return fmt::format("{:.1f} s ago", milliseconds / 1e3);
}

std::string EachRank(const RankDirectory& directory) {
  TextTable table;
  table.Add(
      {"RANK", "HOST", "PID", "STATE", "IN A GROUP", "RESTARTS", "LAST HEARD", "CLOCK OFFSET"});
  for (const auto& [rank, placed] : directory) {
    table.Add({std::to_string(rank), placed.host, std::to_string(placed.info.pid),
               std::string(StateName(placed.info.state)), placed.info.joined ? "yes" : "no",
               std::to_string(placed.info.incarnation), Age(placed.heard_ms_ago),
               fmt::format("{:+.2f} ms", placed.clock.offset_ns / 1e6)});
  }
  return table.Render();
}

std::string EachKindOfRank(const RankDirectory& directory) {
  struct Kind {
    RankSet ranks;
    int64_t heard_ms_ago = 0;
  };
  std::map<std::tuple<RankState, bool, int32_t>, Kind> kinds;
  for (const auto& [rank, placed] : directory) {
    Kind& kind = kinds[{placed.info.state, placed.info.joined, placed.info.incarnation}];
    kind.ranks.Add(rank);
    kind.heard_ms_ago = std::max(kind.heard_ms_ago, placed.heard_ms_ago);
  }
  TextTable table;
  table.Add({"RANKS", "STATE", "IN A GROUP", "RESTARTS", "ALL HEARD SINCE"});
  for (const auto& [key, kind] : kinds) {
    const auto [state, joined, incarnation] = key;
    table.Add({Describe(kind.ranks, directory), std::string(StateName(state)),
               joined ? "yes" : "no", std::to_string(incarnation), Age(kind.heard_ms_ago)});
  }
  return table.Render() +
         fmt::format("Choose up to {} with --ranks to list each.\n", kMostRanksListed);
}

std::string HandlersText(const std::vector<ListedHandler>& handlers) {
  if (handlers.empty()) return "";
  TextTable table;
  table.Add({"HANDLER", "FROM", "RANKS"});
  for (const auto& [name, source, ranks] : handlers) table.Add({name, source, ranks.Brief()});
  return "\n" + table.Render() + "Call one with `collector request HANDLER [KEY=VALUE...]`.\n";
}

}  // namespace

std::string StatusText(const RosterPage& roster, const std::string& broker,
                       const std::vector<ListedHandler>& handlers,
                       const std::vector<HostDevices>& devices) {
  if (roster.job.empty())
    return fmt::format("The broker at {} has heard from no agent yet.\n", broker);
  const RankDirectory directory = DirectoryOf(roster);
  std::set<std::string_view> hosts;
  for (const AgentStatus& agent : roster.agents) hosts.insert(agent.host);
  std::string text =
      fmt::format("Job {}, broker {}: {} of {} on {}\n", Printable(roster.job), broker,
                  directory.size(), Count(roster.world_size, "rank"), Count(hosts.size(), "host"));
  if (!directory.empty()) {
    text += "\n" + (directory.size() > kMostRanksListed ? EachKindOfRank : EachRank)(directory);
  }
  RankSet pausing;
  for (const auto& [rank, placed] : directory) {
    if (placed.info.pausing && placed.info.state == RankState::kAlive) pausing.Add(rank);
  }
  if (!pausing.empty()) text += fmt::format("\nWithin an announced pause: {}\n", pausing.Label());
  text += DevicesText(devices) + HandlersText(handlers);
  if (roster.malformed_messages > 0) {
    text += fmt::format("\nThe broker has dropped {}.\n",
                        Count(roster.malformed_messages, "malformed message"));
  }
  return text + UnansweredText(roster.unreachable);
}

std::string StatusJson(const RosterPage& roster, const std::string& broker,
                       const std::vector<ListedHandler>& handlers,
                       const std::vector<HostDevices>& devices) {
  const auto rank_json = [](const RankDirectory::value_type& entry) {
    const auto& [info, host, heard_ms_ago, clock] = entry.second;
    return Json{{"rank", info.rank},
                {"host", host},
                {"pid", info.pid},
                {"state", StateName(info.state)},
                {"joined", info.joined},
                {"pausing", info.pausing},
                {"incarnation", info.incarnation},
                {"last_heard_seconds", heard_ms_ago / 1e3},
                {"clock_offset_seconds", clock.offset_ns / 1e9},
                {"clock_error_seconds", clock.error_ns / 1e9}};
  };
  const auto handler_json = [](const ListedHandler& handler) {
    return Json{
        {"name", handler.name}, {"source", handler.source}, {"ranks", ToJson(handler.ranks)}};
  };
  return Serialise({{"job", roster.job},
                    {"broker", broker},
                    {"world_size", roster.world_size},
                    {"ranks", JsonArray(DirectoryOf(roster), rank_json)},
                    {"handlers", JsonArray(handlers, handler_json)},
                    {"devices", DevicesJson(devices)},
                    {"malformed_messages", roster.malformed_messages},
                    {"unanswered", ToJson(roster.unreachable)}});
}

}  // namespace hangscope
