#include "rank_agent/launcher/supervisor.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/process_tree.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"
#include "schemas/payloads/ending.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToTerminate = 10s;
// A second apart. A large process can take that long to free its memory.
constexpr int kMostKills = 15;

}  // namespace

int Supervisor::Run() {
  while (!job_status_) {
    if (Clock::now() >= kill_at_) {
      if (kills_++ == kMostKills) {
        Warn("the job outlives SIGKILL, as in a hung file system or driver; leaving without it");
        job_status_ = SIGKILL;
        break;
      }
      SignalWholeJob(SIGKILL);
      kill_at_ = Clock::now() + 1s;
    }
    Instant wake = std::min(relay_.OnTime(Clock::now()), kill_at_);
    for (Helper& helper : services_.Helpers()) wake = std::min(wake, helper.OnTime(Clock::now()));
    HandleEvents(wake);
  }
  if (terminated_) EndWhatIsLeft();
  WaitForHelpers();
  return terminated_ ? W_EXITCODE(kExitTerminated, 0) : *job_status_;
}

// A shell dies of SIGTERM without passing it on.
void Supervisor::EndWhatIsLeft() {
  for (int signal = SIGTERM; SignalWholeJob(signal) && Clock::now() < kill_at_; signal = 0)
    HandleEvents(Clock::now() + 50ms);
  SignalWholeJob(SIGKILL);
}

void Supervisor::WaitForHelpers() {
  TellAgent({LauncherNews::kJobEnded, job_, *job_status_});
  // The watchdog goes first, since it needs the others for its last look.
  if (Helper* watchdog = services_.Watchdog()) {
    watchdog->Dismiss();
    const Instant deadline = Clock::now() + services_.WatchdogsGrace();
    while (watchdog->AtWork() && !asked_to_end_ && Clock::now() < deadline)
      HandleEvents(Clock::now() + 100ms);
  }
  // Long enough to leave nothing behind as a rule. A broker that lingers for other nodes stays.
  const Instant deadline = Clock::now() + 300ms;
  for (Helper& helper : services_.Helpers()) helper.Dismiss();
  while (std::ranges::any_of(services_.Helpers(), &Helper::Running) && Clock::now() < deadline)
    HandleEvents(deadline);
}

void Supervisor::HandleEvents(Instant deadline) {
  pollfd readable[] = {{signals_.Get(), POLLIN, 0}, {services_.Agent().Line(), POLLIN, 0}};
  poll(readable, std::size(readable), MillisecondsUntil(deadline));
  if (readable[1].revents == POLLIN) HearAgent();
  if (readable[1].revents > POLLIN) services_.Agent().OnLineClosed();
  signalfd_siginfo received{};
  while (read(signals_.Get(), &received, sizeof(received)) > 0) {
    const auto signal = static_cast<int>(received.ssi_signo);
    if (Ending{.signal = signal}.Requested()) {
      asked_to_end_ = true;
      TellAgent({LauncherNews::kAskedToEnd});
    }
    if (signal == SIGCHLD) {
      Reap();
    } else if (!job_status_) {
      relay_.OnSignal(received);
    }
  }
}

void Supervisor::HearAgent() {
  const int line = services_.Agent().Line();
  char message[2];
  if (recv(line, message, sizeof(message), MSG_PEEK | MSG_DONTWAIT) != 1)
    return ServeAsAncestor(line);
  recv(line, message, sizeof(message), MSG_DONTWAIT);
  if (message[0] != kEndTheJob || job_status_ || std::exchange(terminated_, true)) return;
  TellAgent({LauncherNews::kAskedToEnd});
  kill(job_, SIGTERM);
  SignalWholeJob(SIGCONT);  // A stopped rank could not act on its launcher's SIGTERM.
  kill_at_ = Clock::now() + kTimeToTerminate;
}

void Supervisor::TellAgent(const LauncherNews& news) {
  send(services_.Agent().Line(), &news, sizeof(news), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Supervisor::Reap() {
  int status = 0;
  // Other threads of ours pause ranks' threads for the agent, and handle those stops themselves.
  constexpr int kOptions = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, kOptions)) > 0;) {
    if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
      if (pid == job_ && status >> 16 == 0)
        relay_.OnJobStopped(WIFSTOPPED(status) ? WSTOPSIG(status) : 0);
    } else if (pid == job_) {
      job_status_ = status;
    } else {
      for (Helper& helper : services_.Helpers()) helper.OnChildEnded(pid, status, Clock::now());
    }
  }
}

// torchrun gives each rank a session of its own, so no process group holds them all.
bool Supervisor::SignalWholeJob(int signal) {
  ProcessTree tree([&](pid_t pid, const ProcessStat& stat) {
    return stat.parent == getpid() && stat.name != "decoy" &&
           std::ranges::count(services_.Helpers(), pid, &Helper::Pid) == 0;
  });
  const Descendants& processes = tree.Scan();
  for (const auto& [pid, process] : processes) {
    if (signal != SIGCONT || process.stat.Stopped()) kill(pid, signal);
  }
  return !processes.empty();
}

}  // namespace hangscope
