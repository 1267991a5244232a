#include "rank_agent/launcher/attach.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>

#include "broker/client/key.h"
#include "rank_agent/launcher/installation.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/running_jobs.h"
#include "rank_agent/launcher/supervisor.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

using FoundJob = std::vector<FoundWorld>;

RankSet RanksOf(const FoundWorld& job) {
  RankSet ranks;
  for (const auto& [rank, pid] : job.ranks) ranks.Add(rank);
  return ranks;
}

Adoption AdoptionOf(const FoundJob& job, const Address& broker) {
  Adoption adoption{
      {.broker = broker, .job = job.front().id, .any_job = !Setting("HANGSCOPE_JOB")}};
  for (size_t i = 0; i < job.size(); ++i) {
    const FoundWorld& world = job[i];
    // Any text will do for a store, if it tells the worlds apart and is the same on each host.
    std::string store = job.size() == 1        ? ""
                        : world.numbered_by_us ? fmt::format("store {}", i + 1)
                                               : world.id;
    store.erase(0, store.rfind(':') + 1);
    for (const auto& [rank, pid] : world.ranks)
      adoption.ranks.push_back(fmt::format("{}:{}:{}:{}", pid, rank, world.world_size, store));
  }
  return adoption;
}

void SayWhatIsUnseen(const FoundWorld& job) {
  if (job.numbered_by_us) {
    std::string pids;
    for (const auto& [rank, pid] : job.ranks) pids += fmt::format(" {}", pid);
    Warn("no variable gives their ranks, so these pids are numbered in order from 0:" + pids);
  }
  if (const RankSet elsewhere = RankSet::FirstN(job.world_size) - RanksOf(job);
      !elsewhere.empty()) {
    Warn(
        fmt::format("{} of {} not found here; to see other hosts, run `hangscope attach --broker "
                    "HOST:PORT` on each",
                    elsewhere.Label(), job.world_size));
  }
}

int ReportOnce(const FoundJob& job, const std::vector<std::string>& flags) {
  // A key in memory, so that nothing is left on disk however we end.
  const UniqueFd key(memfd_create("hangscope-key", MFD_CLOEXEC));
  if (!WriteAll(key.Get(), NewKeyText())) throw Error("cannot make a key ({})", ErrnoText());
  setenv("HANGSCOPE_KEY_FILE", ProcPath(getpid(), fmt::format("fd/{}", key.Get())).c_str(), 1);

  std::ranges::for_each(job, SayWhatIsUnseen);
  Adoption adoption = AdoptionOf(job, {"127.0.0.1", 0});
  adoption.listed = false;
  Services services({.no_watchdog = true}, {}, adoption);
  Supervisor supervisor(services, {});
  for (const Instant end = Clock::now() + 20s;
       !supervisor.Reported() && Clock::now() < end && !services.Agent().Dismissed();)
    supervisor.Tend(Clock::now() + 100ms);
  if (!supervisor.Reported())
    throw Error("our agent did not reach our broker on 127.0.0.1: check that loopback is up");

  std::vector<std::string> command = {InstalledFile("collector"), "diagnose", "--stacks",
                                      "--broker", services.Broker().ToString()};
  command.insert(command.end(), flags.begin(), flags.end());
  const InheritedSignals signals = TakeOverSignals();
  const pid_t collector = StartJob(command, {}, signals);
  sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
  int status = 0;
  if (collector < 0 || waitpid(collector, &status, 0) < 0)
    throw Error("cannot run the collector ({})", ErrnoText());
  return WIFEXITED(status) ? WEXITSTATUS(status) : kExitCannotRun;
}

int StayAsAgent(const FoundJob& job, const Address& address) try {
  if (std::ranges::count(job, true, &FoundWorld::numbered_by_us) > 0) {
    throw Error(
        "no variable gives these processes' ranks, so hosts cannot be joined: attach to each "
        "without --broker");
  }
  const pid_t first = job.front().ranks.begin()->second;
  Adoption adoption = AdoptionOf(job, address);
  // srun may start us several times on a host.
  adoption.agent = fmt::format("hangscope-{}-{}-{}", first, address.port, HostName());
  Services services({.no_watchdog = true}, ReadCommandLine(first), adoption);
  Supervisor supervisor(services, {});
  const auto runs = [](const FoundWorld& world) {
    return std::ranges::any_of(world.ranks, [](const auto& rank) {
      return !HasExited(rank.second, ReadStat(rank.second));
    });
  };
  for (bool announced = false; std::ranges::any_of(job, runs);) {
    supervisor.Tend(Clock::now() + 250ms);
    if (!supervisor.Reported() || std::exchange(announced, true)) continue;
    Warn(fmt::format("attached to {} on {}; ask with `hangscope diagnose --broker {}`",
                     RanksOf(job.front()).Label(), HostName(), services.Broker().ToString()));
  }
  return kExitNothingWrong;
} catch (const AlreadyServed&) {
  Warn(fmt::format("{} on {} already {} an agent", RanksOf(job.front()).Label(), HostName(),
                   job.front().ranks.size() == 1 ? "has" : "have"));
  return kExitNothingWrong;
}

}  // namespace

int Attach(const AttachOptions& options) {
  std::signal(SIGCHLD, SIG_DFL);
  if (options.broker.empty())
    return ReportOnce(FindJobToAttachTo(options.pids), options.report_flags);
  const Address address = Address::Parse(options.broker);
  return StayAsAgent(FindJobToAttachTo(options.pids), address);
}

}  // namespace hangscope
