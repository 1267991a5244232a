#include "collector/gather/live/job_status.h"

#include <set>

#include "collector/gather/live/panel.h"

namespace hangscope {
namespace {

void AddOther(const std::string& host, OtherProcess process, JobStatus& status) {
  if (process.helper_of < 0) return status.others.push_back({std::move(process.info), host});
  for (JobStatus::ListedWorld& listed : status.worlds) {
    if (process.helper_of < listed.world.size)
      return listed.helpers[process.helper_of].push_back(std::move(process.info));
    process.helper_of -= listed.world.size;
  }
}

}  // namespace

JobStatus GatherStatus(LiveJob& job) {
  const JobRoster& roster = job.Roster(true);
  roster.RequireChosenWorld();
  JobStatus status{.job = roster.Job(),
                   .broker = job.Broker().ToString(),
                   .malformed_messages = roster.MalformedMessages(),
                   .unreachable = roster.PlanFor(job.Ranks()).unreachable};
  const bool all = job.IsWhole() && roster.Chosen().world == kMainWorld;
  std::set<std::string> hosts;
  for (const PlacedWorld& placed : roster.Placed()) {
    const bool chosen =
        !roster.Numbering().empty() && placed.world.name == roster.Numbering().front().name;
    if (!all && !chosen) continue;
    RankDirectory directory = roster.DirectoryOf(placed, job.Ranks());
    for (const auto& [rank, one] : directory) hosts.insert(one.host);
    if (chosen || !placed.world.IsPart()) {
      status.worlds.push_back({placed.world, std::move(directory)});
    } else if (placed.watched) {
      status.parts.push_back({placed.world, std::move(directory)});
    }
  }
  if (status.worlds.empty()) status.worlds.emplace_back();
  for (auto& [host, processes] : job.Others()) {
    hosts.insert(host);
    for (OtherProcess& process : processes) {
      if (process.helper_of >= 0 || all) AddOther(host, std::move(process), status);
    }
  }
  status.hosts = hosts.size();
  if (roster.WorldSize() == 0) return status;
  status.handlers = job.Handlers();
  status.devices = job.Devices();
  status.steps =
      job.Histories(job.Ranks() ? Spread(*job.Ranks(), 32) : PanelOf({job.Numbering().front()}));
  return status;
}

}  // namespace hangscope
