#include "rank_agent/launcher/running_jobs.h"

#include <algorithm>
#include <set>

#include "rank_agent/inspect/proc/rank_finder.h"
#include "rank_agent/launcher/rendezvous.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string JobIdOf(pid_t pid) {
  try {
    return FindRendezvous("", {}, ReadEnvironment(pid), 0).job;
  } catch (const Error&) {
    return "unnamed";
  }
}

bool IsUnder(pid_t pid, const std::set<pid_t>& tops, const Descendants& processes) {
  return std::ranges::any_of(AncestorsOf(pid, processes),
                             [&](pid_t above) { return tops.contains(above); });
}

// What an earlier run has left behind has the same variables, and must not be mixed in.
void AddRank(FoundWorld& job, pid_t pid, const Descendants& processes) {
  const Membership claim = MembershipOf(processes.at(pid));
  job.world_size = std::max({job.world_size, claim.rank + 1, claim.size});
  pid_t& holder = job.ranks.emplace(claim.rank, pid).first->second;
  if (holder == pid) return;
  if (processes.at(pid).python) {
    throw Error(
        "pids {} and {} both claim rank {}: name the ranks, or their launcher, as in `hangscope "
        "attach PID...`",
        holder, pid, claim.rank);
  }
  if (processes.at(pid).stat.start_ticks < processes.at(holder).stat.start_ticks) holder = pid;
}

std::vector<FoundWorld> JobsByVariables(const Descendants& processes) {
  std::map<std::pair<uid_t, std::string>, std::set<pid_t>> members_by_job;
  for (const auto& [pid, process] : processes) {
    if (process.inherited) members_by_job[{UserOf(pid), JobIdOf(pid)}].insert(pid);
  }
  std::vector<FoundWorld> jobs;
  for (const auto& [key, members] : members_by_job) {
    // Their descendants show which of them only launch another job's ranks.
    Descendants family;
    for (const auto& [pid, process] : processes) {
      if (members.contains(pid) || IsUnder(pid, members, processes)) family[pid] = process;
    }
    FoundWorld job{key.second};
    for (const pid_t pid : FindRanks(family)) {
      if (members.contains(pid)) AddRank(job, pid, family);
    }
    if (!job.ranks.empty()) jobs.push_back(std::move(job));
  }
  return jobs;
}

FoundWorld InThisOrder(const std::vector<pid_t>& pids) {
  FoundWorld job{.id = "unnamed", .numbered_by_us = true};
  for (const pid_t pid : pids) job.ranks[job.world_size++] = pid;
  return job;
}

// mp.spawn and Lightning tell ranks their numbers in ways that we cannot see, and start them in
// order.
void AddSpawnedJobs(const Descendants& processes, std::vector<FoundWorld>& jobs) {
  std::set<pid_t> joined;
  for (const auto& [pid, process] : processes) {
    if (process.python && HasProcessGroup(pid)) joined.insert(pid);
  }
  std::set<pid_t> known;
  for (const FoundWorld& job : jobs) {
    for (const auto& [rank, pid] : job.ranks) {
      if (joined.erase(pid) > 0) known.insert(pid);
    }
  }
  std::erase_if(joined, [&](pid_t pid) { return IsUnder(pid, known, processes); });
  // Ray starts all actors, and each class is most likely a world.
  std::map<std::pair<pid_t, std::string>, std::vector<pid_t>> by_starter;
  for (const pid_t pid : joined) {
    const pid_t parent = processes.at(pid).stat.parent;
    const Title& title = processes.at(pid).title;
    by_starter[{joined.contains(parent) ? processes.at(parent).stat.parent : parent,
                title.machinery ? title.text : ""}]
        .push_back(pid);
  }
  for (auto& [origin, pids] : by_starter) {
    const pid_t starter = origin.first;
    std::erase_if(jobs, [&](const FoundWorld& job) {
      return job.ranks.size() == 1 && job.ranks.begin()->second == starter;
    });
    for (const auto& [pid, process] : processes) {
      // One that is stuck before init_process_group has no such threads.
      if (process.stat.parent == starter && !joined.contains(pid) && process.spawned &&
          !process.stat.forked_without_exec)
        pids.push_back(pid);
    }
    std::ranges::stable_sort(
        pids, {}, [&](pid_t pid) { return std::pair(processes.at(pid).stat.start_ticks, pid); });
    jobs.push_back(InThisOrder(pids));
  }
}

// The Python or Ray processes that it runs under.
std::set<pid_t> DriversOf(pid_t pid) {
  std::set<pid_t> drivers;
  while ((pid = ReadStat(pid).value_or(ProcessStat{}).parent) > 1) {
    const std::vector<std::string> command = ReadCommandLine(pid);
    if (!command.empty() && (IsPython(command[0]) || BaseName(command[0]) == "raylet"))
      drivers.insert(pid);
  }
  return drivers;
}

// One that has started us too, such as a notebook's server, starts all sorts.
bool HaveOneDriver(const std::vector<FoundWorld>& worlds) {
  std::set<pid_t> shared = DriversOf(worlds.front().ranks.begin()->second);
  for (const pid_t ours : DriversOf(getpid())) shared.erase(ours);
  for (const FoundWorld& world : worlds) {
    const std::set<pid_t> its = DriversOf(world.ranks.begin()->second);
    std::erase_if(shared, [&](pid_t pid) { return !its.contains(pid); });
  }
  return !shared.empty();
}

std::string Choice(const FoundWorld& job) {
  constexpr size_t kCommandShown = 50;
  std::string pids;
  for (const auto& [rank, pid] : job.ranks) pids += fmt::format(" {}", pid);
  const std::string command = Join(ReadCommandLine(job.ranks.begin()->second), " ");
  return fmt::format("`hangscope attach{}` ({})", pids,
                     command.size() <= kCommandShown
                         ? command
                         : "..." + command.substr(command.size() - kCommandShown));
}

}  // namespace

std::vector<FoundWorld> FindJobToAttachTo(const std::vector<pid_t>& pids) {
  ProcessTree tree([&](pid_t pid, const ProcessStat&) {
    return pids.empty() ? geteuid() == 0 || UserOf(pid) == geteuid()
                        : std::ranges::count(pids, pid) > 0;
  });
  const Descendants& processes = tree.Scan();
  for (const pid_t pid : pids) {
    if (!processes.contains(pid))
      throw Error("there is no process {}: check the pid with `ps`", pid);
  }
  std::vector<FoundWorld> jobs = JobsByVariables(processes);
  if (jobs.empty() && pids.size() > 1) return {InThisOrder(pids)};
  AddSpawnedJobs(processes, jobs);
  // Whatever runs in a Slurm shell has a rank variable.
  const auto lone = [](const FoundWorld& job) { return job.world_size < 2; };
  if (pids.empty() && !std::ranges::all_of(jobs, lone)) std::erase_if(jobs, lone);
  if (jobs.size() == 1 || (!jobs.empty() && HaveOneDriver(jobs))) return jobs;
  if (jobs.empty() && !pids.empty()) return {InThisOrder(pids)};
  if (jobs.empty()) {
    throw Error(
        "no process of yours on this host looks like a rank: name them, as in `hangscope attach "
        "PID...`{}",
        geteuid() == 0 ? "" : ", or use sudo for another user's");
  }
  std::vector<std::string> choices(jobs.size());
  std::ranges::transform(jobs, choices.begin(), Choice);
  throw Error("{} jobs run here; choose {}", jobs.size(), Join(choices, " or "));
}

}  // namespace hangscope
