#include "rank_agent/launcher/sidecar.h"

#include <fcntl.h>

#include <algorithm>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/ipc/rows.h"
#include "rank_agent/ipc/sidecar_line.h"
#include "rank_agent/ipc/wire.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/supervisor.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

RankClaim ClaimFor(const BesideOptions& process, const Environment& environment) {
  RankClaim claim = ClaimOf(environment).value_or(RankClaim{0, process.rank ? 0 : 1});
  claim.rank = process.rank.value_or(claim.rank);
  claim.world_size = process.world_size.value_or(claim.world_size);
  if ((process.rank || process.world_size) && claim.world_size > 0 &&
      claim.rank >= claim.world_size)
    throw Error("rank {} lies outside a world of {}", claim.rank, claim.world_size);
  return claim;
}

Adoption AdoptionOf(pid_t pid, const RankClaim& claim, const std::string& broker) {
  Environment environment = ReadEnvironment(getpid());
  // Ranks that have no address in common meet by their parent, but a lone one meets nobody.
  if (claim.world_size == 1) {
    for (const RankVariables& names : kRankVariables) environment.erase(std::string(names.rank));
  } else {
    environment["RANK"] = std::to_string(claim.rank);
  }
  const ProcessStat stat = ReadStat(pid).value_or(ProcessStat{});
  return {.rendezvous = FindRendezvous(broker, {}, environment, stat.parent),
          .ranks = {fmt::format("{}:{}:{}", pid, claim.rank, claim.world_size)},
          .invited = true,
          // The same if it stops us and starts us again.
          .run = fmt::format("{}-{}", pid, stat.start_ticks)};
}

class Sidecar {
 public:
  Sidecar(pid_t pid, const RankClaim& claim, const LaunchOptions& options)
      : pid_(pid),
        claim_(claim),
        start_ticks_(ReadStat(pid).value_or(ProcessStat{}).start_ticks),
        services_(options, ReadCommandLine(pid), AdoptionOf(pid, claim, options.broker)) {}

  void Run() {
    // The broker is on rank 0's host as a rule. Elsewhere it may be minutes away.
    const Instant ready_by = Clock::now() + (claim_.rank == 0 ? 10s : 1s);
    while (StillStarting() && !over_ && Clock::now() < ready_by) Tend(ready_by);
    SayReady();
    while (!over_) Tend(Clock::now() + 1s);
    // The line closes a moment before the process shows as gone, and at an exec.
    for (const Instant end = Clock::now() + 500ms; !let_go_ && Alive() && Clock::now() < end;)
      supervisor_.Tend(Clock::now() + 10ms);
    if (let_go_) supervisor_.TellAgent({LauncherNews::kLetGo});
    // A broker lingers while other ranks are connected, and a process that goes on must not wait.
    supervisor_.DismissServices(let_go_ ? 8s : services_.WatchdogsGrace(),
                                claim_.world_size == 1 ? 8s : 1s);
  }

 private:
  bool Alive() const {
    const auto stat = ReadStat(pid_);
    return !HasExited(pid_, stat) && (!stat || stat->start_ticks == start_ticks_);
  }

  bool StillStarting() {
    return !supervisor_.Reported() ||
           (services_.HasPage() && services_.Watchdog().OnItsWayTo(Service::kPageListens));
  }

  void SayReady() const {
    probe::SidecarReady ready{getpid()};
    ready.may_read = static_cast<bool>(UniqueFd(open(ProcPath(pid_, "mem").c_str(), O_RDONLY)));
    services_.JobEnvironment()
        .at(probe::kSocketVariable)
        .copy(ready.agent_socket, sizeof(ready.agent_socket) - 1);
    std::string bytes(1, '\0');
    probe::AppendRows(bytes, &ready, 1);
    WriteAll(STDIN_FILENO, bytes);
  }

  void Tend(Instant wake) {
    if (char byte = 0; supervisor_.Tend(std::min(wake, kill_at_), STDIN_FILENO)) {
      over_ = true;
      let_go_ = read(STDIN_FILENO, &byte, 1) == 1;
    }
    over_ = over_ || !Alive();
    if (!over_ && supervisor_.TakeOrderToEnd()) {
      kill(pid_, SIGTERM);
      kill(pid_, SIGCONT);
      kill_at_ = Clock::now() + kTimeToTerminate;
    }
    if (Clock::now() < kill_at_ || over_) return;
    kill(pid_, SIGKILL);
    kill_at_ = Instant::max();
  }

  const pid_t pid_;
  const RankClaim claim_;
  const uint64_t start_ticks_;
  Services services_;
  Supervisor supervisor_{services_, WatchSignals()};
  bool over_ = false;
  bool let_go_ = false;
  Instant kill_at_ = Instant::max();
};

}  // namespace

int StayBeside(const BesideOptions& process, LaunchOptions options) try {
  if (process.pid != getppid())
    throw Error("--beside is for hangscope_start(), not for use by hand");
  if (!options.broker.empty()) Address::Parse(options.broker);
  const RankClaim claim = ClaimFor(process, ReadEnvironment(getpid()));
  if (const pid_t child = fork(); child != 0)
    return child > 0 ? kExitNothingWrong : kExitProblemFound;

  if (claim.rank != 0) options.page_flags.clear();
  TakeOverSignals();
  closefrom(probe::kSidecarStderrFd + 1);
  Sidecar sidecar(process.pid, claim, options);
  dup2(probe::kSidecarStderrFd, STDERR_FILENO);
  close(probe::kSidecarStderrFd);
  sidecar.Run();
  return kExitNothingWrong;
} catch (const std::exception& error) {
  Warn(error.what());
  return kExitCannotRun;
}

}  // namespace hangscope
