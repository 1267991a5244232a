#include "rank_agent/launcher/sidecar.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/ipc/launcher_line.h"
#include "rank_agent/ipc/sidecar_line.h"
#include "rank_agent/ipc/wire.h"
#include "rank_agent/launcher/job.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"
#include "schemas/payloads/ending.h"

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

LaunchOptions OptionsFor(pid_t pid, const RankClaim& claim, LaunchOptions options) {
  Environment environment = ReadEnvironment(getpid());
  // Ranks that have no address in common meet by their parent, but a lone one meets nobody.
  if (claim.world_size == 1) {
    for (const RankVariables& names : kRankVariables) environment.erase(std::string(names.rank));
  } else {
    environment["RANK"] = std::to_string(claim.rank);
  }
  options.rendezvous =
      FindRendezvous(options.broker, {}, environment, ReadStat(pid).value_or(ProcessStat{}).parent);
  if (claim.rank != 0) options.page_flags.clear();
  options.attached = {kInvitedWord, fmt::format("{}:{}:{}", pid, claim.rank, claim.world_size)};
  return options;
}

class Sidecar {
 public:
  Sidecar(pid_t pid, const RankClaim& claim, const LaunchOptions& options)
      : pid_(pid),
        claim_(claim),
        start_ticks_(ReadStat(pid).value_or(ProcessStat{}).start_ticks),
        services_(OptionsFor(pid, claim, options), ReadCommandLine(pid)) {
    sigset_t all;
    sigfillset(&all);
    signals_ = UniqueFd(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) throw Error("cannot watch signals ({})", ErrnoText());
  }

  void Run() {
    // The broker is on rank 0's host as a rule. Elsewhere it may be minutes away.
    const Instant ready_by = Clock::now() + (claim_.rank == 0 ? 10s : 1s);
    while (!welcomed_ && !over_ && Clock::now() < ready_by) Tend(ready_by);
    while (PageIsComing() && !over_ && Clock::now() < ready_by) Tend(Clock::now() + 10ms);
    SayReady();
    while (!over_) Tend(Clock::now() + 1s);
    // The line closes a moment before the process shows as gone, and at an exec.
    for (const Instant end = Clock::now() + 500ms; !let_go_ && Alive() && Clock::now() < end;)
      HandleEvents(Clock::now() + 10ms);
    if (let_go_) TellAgent({LauncherNews::kLetGo});
    DismissHelpers();
  }

 private:
  bool Alive() const {
    const auto stat = ReadStat(pid_);
    return stat && !stat->Dead() && stat->start_ticks == start_ticks_;
  }

  // The page sends a byte once it listens.
  bool PageIsComing() {
    const Helper* page = services_.Page();
    char byte = 0;
    return page != nullptr && page->Running() && recv(page->Line(), &byte, 1, MSG_DONTWAIT) != 1;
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
    for (Helper& helper : services_.Helpers()) wake = std::min(wake, helper.OnTime(Clock::now()));
    HandleEvents(std::min(wake, kill_at_));
    over_ = over_ || !Alive();
    if (Clock::now() < kill_at_ || over_) return;
    kill(pid_, SIGKILL);
    kill_at_ = Instant::max();
  }

  void HandleEvents(Instant deadline) {
    pollfd readable[] = {{signals_.Get(), POLLIN, 0},
                         {services_.Agent().Line(), POLLIN, 0},
                         {over_ ? -1 : STDIN_FILENO, POLLIN, 0}};
    poll(readable, std::size(readable), MillisecondsUntil(deadline));
    if (readable[1].revents == POLLIN) HearAgent();
    if (readable[1].revents > POLLIN) services_.Agent().OnLineClosed();
    if (char byte = 0; readable[2].revents != 0) {
      over_ = true;
      let_go_ = read(STDIN_FILENO, &byte, 1) == 1;
    }
    signalfd_siginfo received{};
    while (read(signals_.Get(), &received, sizeof(received)) > 0) {
      if (Ending{.signal = static_cast<int>(received.ssi_signo)}.Requested())
        TellAgent({LauncherNews::kAskedToEnd});
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      for (Helper& helper : services_.Helpers()) helper.OnChildEnded(pid, status, Clock::now());
    }
  }

  void HearAgent() {
    char message = 0;
    recv(services_.Agent().Line(), &message, 1, MSG_DONTWAIT);
    welcomed_ = welcomed_ || message == kAgentWelcomed;
    if (message != kEndTheJob || over_ || kill_at_ != Instant::max() || !Alive()) return;
    TellAgent({LauncherNews::kAskedToEnd});
    kill(pid_, SIGTERM);
    kill(pid_, SIGCONT);
    kill_at_ = Clock::now() + 10s;
  }

  void TellAgent(const LauncherNews& news) {
    send(services_.Agent().Line(), &news, sizeof(news), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  void DismissHelpers() {
    const auto wait_while = [&](Duration patience, const auto& running) {
      for (const Instant end = Clock::now() + patience; running() && Clock::now() < end;)
        HandleEvents(Clock::now() + 100ms);
    };
    // The watchdog goes first, since it needs the others for its last look.
    if (Helper* watchdog = services_.Watchdog()) {
      watchdog->Dismiss();
      wait_while(let_go_ ? 8s : services_.WatchdogsGrace(), [&] { return watchdog->AtWork(); });
    }
    for (Helper& helper : services_.Helpers()) helper.Dismiss();
    // A broker lingers while other ranks are connected, and a process that goes on must not wait.
    wait_while(claim_.world_size == 1 ? 8s : 1s,
               [&] { return std::ranges::any_of(services_.Helpers(), &Helper::Running); });
  }

  const pid_t pid_;
  const RankClaim claim_;
  const uint64_t start_ticks_;
  Services services_;
  UniqueFd signals_;
  bool welcomed_ = false;
  bool over_ = false;
  bool let_go_ = false;
  Instant kill_at_ = Instant::max();
};

}  // namespace

int StayBeside(const BesideOptions& process, const LaunchOptions& options) try {
  if (process.pid != getppid())
    throw Error("--beside is for hangscope_start(), not for use by hand");
  if (!options.broker.empty()) Address::Parse(options.broker);
  const RankClaim claim = ClaimFor(process, ReadEnvironment(getpid()));
  if (const pid_t child = fork(); child != 0)
    return child > 0 ? kExitNothingWrong : kExitProblemFound;

  TakeOverSignals();
  closefrom(probe::kSidecarStderrFd + 1);
  Sidecar sidecar(process.pid, claim, options);
  dup2(probe::kSidecarStderrFd, STDERR_FILENO);
  // Not closed, since a helper's socket must not come to have this number.
  dup2(STDOUT_FILENO, probe::kSidecarStderrFd);
  sidecar.Run();
  return kExitNothingWrong;
} catch (const std::exception& error) {
  Warn(error.what());
  return kExitCannotRun;
}

}  // namespace hangscope
