#include "rank_agent/launcher/attach.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>

#include "broker/client/key.h"
#include "rank_agent/launcher/helper_programs.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/running_jobs.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

RankSet RanksOf(const FoundJob& job) {
  RankSet ranks;
  for (const auto& [rank, pid] : job.ranks) ranks.Add(rank);
  return ranks;
}

std::vector<std::string> AgentArguments(const FoundJob& job) {
  std::vector<std::string> arguments;
  arguments.reserve(job.ranks.size());
  for (const auto& [rank, pid] : job.ranks)
    arguments.push_back(fmt::format("{}:{}:{}", pid, rank, job.world_size));
  return arguments;
}

void SayWhatIsUnseen(const FoundJob& job) {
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
  constexpr int kPatienceMs = 20'000;
  // A key in memory, so that nothing is left on disk however we end.
  const UniqueFd key(memfd_create("hangscope-key", MFD_CLOEXEC));
  if (!WriteAll(key.Get(), NewKeyText())) throw Error("cannot make a key ({})", ErrnoText());
  setenv("HANGSCOPE_KEY_FILE", ProcPath(getpid(), fmt::format("fd/{}", key.Get())).c_str(), 1);

  SayWhatIsUnseen(job);
  Address address{"127.0.0.1", 0};
  Helper broker = BrokerHelper(address, job.id);
  Helper agent = AgentHelper(address, job.id, RandomId(), AgentArguments(job)).value();
  for (Helper* helper : {&broker, &agent}) helper->OnTime(Clock::now());
  pollfd welcomed{agent.Line(), POLLIN, 0};
  if (poll(&welcomed, 1, kPatienceMs) != 1 || welcomed.revents != POLLIN)
    throw Error("our agent did not reach our broker on 127.0.0.1: check that loopback is up");

  std::vector<std::string> command = {InstalledFile("collector"), "diagnose", "--stacks",
                                      "--broker", address.ToString()};
  command.insert(command.end(), flags.begin(), flags.end());
  const InheritedSignals signals = TakeOverSignals();
  const pid_t collector = StartJob(command, {}, signals);
  sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
  int status = 0;
  if (collector < 0 || waitpid(collector, &status, 0) < 0)
    throw Error("cannot run the collector ({})", ErrnoText());
  return WIFEXITED(status) ? WEXITSTATUS(status) : kExitCannotRun;
}

int StayAsAgent(const FoundJob& job, Address address) {
  if (job.numbered_by_us) {
    throw Error(
        "no variable gives these processes' ranks, so hosts cannot be joined: attach to each "
        "without --broker");
  }
  const pid_t first = job.ranks.begin()->second;
  std::vector<Helper> helpers;
  helpers.push_back(BrokerHelper(address, job.id));
  // srun may start us several times on a host.
  auto agent = AgentHelper(address, job.id,
                           fmt::format("hangscope-{}-{}-{}", first, address.port, HostName()),
                           AgentArguments(job));
  if (!agent) {
    Warn(fmt::format("{} on {} already {} an agent", RanksOf(job).Label(), HostName(),
                     job.ranks.size() == 1 ? "has" : "have"));
    return kExitNothingWrong;
  }
  helpers.push_back(std::move(*agent));
  std::optional<JobListing> listing;
  ListJob({address, job.id, Join(ReadCommandLine(first), " ")}, listing);

  const auto runs = [](const auto& rank) {
    return !ReadStat(rank.second).value_or(ProcessStat{.state = 'X'}).Dead();
  };
  std::signal(SIGCHLD, SIG_DFL);
  for (bool announced = false; std::ranges::any_of(job.ranks, runs);) {
    for (Helper& helper : helpers) helper.OnTime(Clock::now());
    pollfd welcomed{announced ? -1 : helpers.back().Line(), POLLIN, 0};
    if (poll(&welcomed, 1, 250) == 1 && welcomed.revents == POLLIN) {
      announced = true;
      Warn(fmt::format("attached to {} on {}; ask with `collector diagnose --broker {}`",
                       RanksOf(job).Label(), HostName(), address.ToString()));
    }
    if (welcomed.revents > POLLIN) helpers.back().OnLineClosed();
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      for (Helper& helper : helpers) helper.OnChildEnded(pid, status, Clock::now());
    }
  }
  return kExitNothingWrong;
}

}  // namespace

int Attach(const AttachOptions& options) {
  if (options.broker.empty())
    return ReportOnce(FindJobToAttachTo(options.pids), options.report_flags);
  const Address address = Address::Parse(options.broker);
  return StayAsAgent(FindJobToAttachTo(options.pids), address);
}

}  // namespace hangscope
