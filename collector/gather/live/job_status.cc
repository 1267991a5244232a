#include "collector/gather/live/job_status.h"

#include <set>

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
  JobStatus status{.job = roster.Job(),
                   .broker = job.Broker().ToString(),
                   .malformed_messages = roster.MalformedMessages(),
                   .unreachable = roster.PlanFor(job.Ranks()).unreachable};
  std::set<std::string> hosts;
  for (const PlacedWorld& placed : roster.Worlds()) {
    status.worlds.push_back({placed.world, roster.DirectoryOf(placed, job.Ranks())});
    for (const auto& [rank, one] : status.worlds.back().directory) hosts.insert(one.host);
    if (!job.IsWhole()) break;
  }
  if (status.worlds.empty()) status.worlds.emplace_back();
  for (auto& [host, processes] : job.Others()) {
    hosts.insert(host);
    for (OtherProcess& process : processes) {
      if (process.helper_of >= 0 || job.IsWhole()) AddOther(host, std::move(process), status);
    }
  }
  status.hosts = hosts.size();
  if (roster.WorldSize() == 0) return status;
  status.handlers = job.Handlers();
  status.devices = job.Devices();
  return status;
}

}  // namespace hangscope
