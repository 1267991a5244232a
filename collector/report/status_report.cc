#include "collector/report/status_report.h"

#include <fmt/core.h>

#include "collector/report/devices_report.h"
#include "collector/report/json.h"
#include "collector/report/steps_report.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostRanksListed = 64;
constexpr size_t kMostWorldsListed = 8;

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
  std::map<std::tuple<ProcessState, bool, int32_t>, Kind> kinds;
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

std::string Attendance(const JobStatus::ListedWorld& listed) {
  return fmt::format("{} of {}", listed.directory.size(), Count(listed.world.size, "rank"));
}

std::string MeetingPlace(const World& world) {
  if (world.store.empty()) return "";
  return fmt::format(", meeting at {}{}", ParseInteger(world.store) ? "port " : "",
                     Printable(world.store));
}

std::string HelpersText(const std::map<Rank, std::vector<ProcessInfo>>& helpers) {
  constexpr size_t kMostPids = 16;
  if (helpers.empty()) return "";
  TextTable table;
  table.Add({"RANK", "CHILD PROCESSES", "PIDS"});
  for (const auto& [rank, processes] : helpers) {
    std::map<std::string, std::vector<std::string>> pids_by_name;
    for (const ProcessInfo& one : processes)
      pids_by_name[one.name].push_back(std::to_string(one.pid));
    for (auto& [name, pids] : pids_by_name) {
      const std::string rest =
          pids.size() > kMostPids ? fmt::format(",... ({} in all)", pids.size()) : "";
      pids.resize(std::min(pids.size(), kMostPids));
      table.Add({std::to_string(rank), name, Join(pids, ",") + rest});
    }
  }
  return "\n" + table.Render();
}

std::string PartsText(const std::vector<JobStatus::ListedWorld>& parts) {
  if (parts.empty()) return "";
  TextTable table;
  table.Add({"NO RANK", "ROLE", "HOST", "PID", "STATE"});
  for (const auto& [world, directory, helpers] :
       std::span(parts).first(std::min(parts.size(), kMostRanksListed))) {
    const PlacedRank& placed = directory.begin()->second;
    table.Add({world.name, std::string(NameOf(world.role)), placed.host,
               std::to_string(placed.info.pid), std::string(StateName(placed.info.state))});
  }
  if (parts.size() <= kMostRanksListed) return "\n" + table.Render();
  return fmt::format("\n{}--json has {} more.\n", table.Render(), parts.size() - kMostRanksListed);
}

Json ProcessJson(const ProcessInfo& info) {
  return {{"pid", info.pid},
          {"parent", info.parent},
          {"name", info.name},
          {"state", StateName(info.state)}};
}

Json RanksJson(const JobStatus::ListedWorld& listed) {
  return JsonArray(listed.directory, [&](const RankDirectory::value_type& entry) {
    const auto& [info, host, heard_ms_ago, clock, next_pids] = entry.second;
    const auto helpers = listed.helpers.find(entry.first);
    return Json{
        {"rank", entry.first},
        {"host", host},
        {"pid", info.pid},
        {"name", NameOf(info)},
        {"state", StateName(info.state)},
        {"joined", info.joined},
        {"pausing", info.pausing},
        {"incarnation", info.incarnation},
        {"last_heard_seconds", heard_ms_ago / 1e3},
        {"clock_offset_seconds", clock.offset_ns / 1e9},
        {"clock_error_seconds", clock.error_ns / 1e9},
        {"helpers", helpers == listed.helpers.end() ? Json::array()
                                                    : JsonArray(helpers->second, ProcessJson)}};
  });
}

std::string HandlersText(const std::vector<ListedHandler>& handlers) {
  if (handlers.empty()) return "";
  TextTable table;
  table.Add({"HANDLER", "FROM", "RANKS"});
  for (const auto& [name, source, ranks] : handlers) table.Add({name, source, ranks.Brief()});
  return "\n" + table.Render() + "Call one with `hangscope request HANDLER [KEY=VALUE...]`.\n";
}

}  // namespace

std::string StatusText(const JobStatus& status) {
  if (status.job.empty())
    return fmt::format("The broker at {} has heard from no agent yet.\n", status.broker);
  const JobStatus::ListedWorld& main = status.worlds.front();
  std::string text = fmt::format(
      "Job {}, broker {}: {} on {}\n", Printable(status.job), status.broker,
      status.worlds.size() == 1 ? Attendance(main) : Count(status.worlds.size(), "world"),
      Count(status.hosts, "host"));
  for (size_t i = 0; i < status.worlds.size() && i < kMostWorldsListed; ++i) {
    const JobStatus::ListedWorld& listed = status.worlds[i];
    if (status.worlds.size() > 1) {
      text += fmt::format("\nWorld {}: {}{}\n", Printable(listed.world.name), Attendance(listed),
                          MeetingPlace(listed.world));
    }
    if (listed.directory.size() > kMostRanksListed) {
      text += "\n" + EachKindOfRank(listed.directory);
    } else if (!listed.directory.empty()) {
      text += "\n" + EachRank(listed.directory) + HelpersText(listed.helpers);
    }
  }
  if (status.worlds.size() > kMostWorldsListed)
    text += fmt::format("\n--json has {}.\n",
                        Count(status.worlds.size() - kMostWorldsListed, "more world"));
  text += PartsText(status.parts);
  if (status.worlds.size() > 1)
    text +=
        "\nChoose one with --world. Without it, --ranks and JSON's bare ranks mean the first.\n";
  RankSet pausing;
  for (const auto& [rank, placed] : main.directory) {
    if (placed.info.pausing && placed.info.state == ProcessState::kAlive) pausing.Add(rank);
  }
  if (!pausing.empty()) text += fmt::format("\nWithin an announced pause: {}\n", Label(pausing));
  text += TrendText(status.steps) + DevicesText(status.devices) + HandlersText(status.handlers);
  if (status.malformed_messages > 0) {
    text += fmt::format("\nThe broker has dropped {}.\n",
                        Count(status.malformed_messages, "malformed message"));
  }
  return text + UnansweredText(status.unreachable);
}

std::string StatusJson(const JobStatus& status) {
  const auto handler_json = [](const ListedHandler& handler) {
    return Json{
        {"name", handler.name}, {"source", handler.source}, {"ranks", ToJson(handler.ranks)}};
  };
  const auto other_json = [](const PlacedRank& other) {
    Json json = ProcessJson(other.info);
    json["host"] = other.host;
    return json;
  };
  const auto part_json = [&](const JobStatus::ListedWorld& part) {
    Json json = other_json(part.directory.begin()->second);
    json.update({{"world", part.world.name}, {"role", NameOf(part.world.role)}});
    return json;
  };
  Json other_worlds = Json::array();
  for (size_t i = 1; i < status.worlds.size(); ++i) {
    other_worlds.push_back({{"world", status.worlds[i].world.name},
                            {"world_size", status.worlds[i].world.size},
                            {"store", status.worlds[i].world.store},
                            {"ranks", RanksJson(status.worlds[i])}});
  }
  return Serialise({{"job", status.job},
                    {"broker", status.broker},
                    {"world", status.worlds.front().world.name},
                    {"world_size", status.worlds.front().world.size},
                    {"store", status.worlds.front().world.store},
                    {"ranks", RanksJson(status.worlds.front())},
                    {"other_worlds", std::move(other_worlds)},
                    {"parts", JsonArray(status.parts, part_json)},
                    {"other_processes", JsonArray(status.others, other_json)},
                    {"steps", StepsJson(TrendsOf(status.steps, {}))},
                    {"handlers", JsonArray(status.handlers, handler_json)},
                    {"devices", DevicesJson(status.devices)},
                    {"malformed_messages", status.malformed_messages},
                    {"unanswered", ToJson(status.unreachable)}});
}

}  // namespace hangscope
