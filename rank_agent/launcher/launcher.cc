#include "rank_agent/launcher/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "rank_agent/inspect/proc/process_tree.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/signal_relay.h"
#include "rank_agent/launcher/supervisor.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Keeps our own descriptors off 0 to 2 if those came closed. The job still finds them closed.
void ReserveStandardDescriptors() {
  UniqueFd spare;
  do {
    spare.Release();
    spare = UniqueFd(open("/dev/null", O_RDWR | O_CLOEXEC));
  } while (spare && spare.Get() <= STDERR_FILENO);
}

// Whoever holds the other end of an inherited pipe must see it close when the job closes it.
void LetGoOfInheritedDescriptors() {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(null.Get(), fd);
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    const auto fd = static_cast<int>(ParseInteger(entry.path().filename().native()).value_or(0));
    // All of ours close on exec, and none that came through an exec does.
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

class ChildJob {
 public:
  ChildJob(pid_t pid, UniqueFd signals, Services& services, std::span<char*> own_words)
      : pid_(pid),
        services_(services),
        supervisor_(services, std::move(signals)),
        relay_(pid, own_words) {
    supervisor_.impatient = true;
    supervisor_.on_signal = [this](const signalfd_siginfo& received) {
      if (!status_) relay_.OnSignal(received);
    };
    supervisor_.on_child = std::bind_front(&ChildJob::OnChild, this);
  }

  // Returns the wait status to end with.
  int Run() {
    while (!status_) {
      supervisor_.Tend(std::min(relay_.OnTime(Clock::now()), kill_at_));
      if (!status_ && supervisor_.TakeOrderToEnd()) Terminate();
      if (!status_ && Clock::now() >= kill_at_) Kill();
    }
    const bool terminated = kill_at_ != Instant::max();
    if (terminated) EndWhatIsLeft();
    supervisor_.TellAgent({LauncherNews::kJobEnded, pid_, *status_});
    // Long enough to leave nothing behind as a rule. A broker that lingers for other nodes stays.
    supervisor_.DismissServices(services_.WatchdogsGrace(), 300ms);
    return terminated ? W_EXITCODE(kExitTerminated, 0) : *status_;
  }

 private:
  void OnChild(pid_t pid, int status) {
    if (pid != pid_) return;
    if (WIFEXITED(status) || WIFSIGNALED(status)) {
      status_ = status;
    } else if (status >> 16 == 0) {
      relay_.OnJobStopped(WIFSTOPPED(status) ? WSTOPSIG(status) : 0);
    }
  }

  void Terminate() {
    kill(pid_, SIGTERM);
    SignalWholeJob(SIGCONT);  // A stopped rank could not act on its launcher's SIGTERM.
    kill_at_ = Clock::now() + kTimeToTerminate;
  }

  void Kill() {
    // A second apart. A large process can take that long to free its memory.
    constexpr int kMostKills = 15;
    if (kills_++ == kMostKills) {
      Warn("the job outlives SIGKILL, as in a hung file system or driver; leaving without it");
      status_ = SIGKILL;
      return;
    }
    SignalWholeJob(SIGKILL);
    kill_at_ = Clock::now() + 1s;
  }

  // A shell dies of SIGTERM without passing it on.
  void EndWhatIsLeft() {
    for (int signal = SIGTERM; SignalWholeJob(signal) && Clock::now() < kill_at_; signal = 0)
      supervisor_.Tend(Clock::now() + 50ms);
    SignalWholeJob(SIGKILL);
  }

  // torchrun gives each rank a session of its own, so no process group holds them all. Returns
  // whether any process is left.
  bool SignalWholeJob(int signal) {
    ProcessTree tree([&](pid_t pid, const ProcessStat& stat) {
      return stat.parent == getpid() && stat.name != "decoy" &&
             std::ranges::count(services_.All(), pid, &Service::Pid) == 0;
    });
    const Descendants& processes = tree.Scan();
    for (const auto& [pid, process] : processes) {
      if (signal != SIGCONT || process.stat.Stopped()) kill(pid, signal);
    }
    return !processes.empty();
  }

  const pid_t pid_;
  Services& services_;
  Supervisor supervisor_;
  SignalRelay relay_;
  std::optional<int> status_;
  Instant kill_at_ = Instant::max();
  int kills_ = 0;
};

}  // namespace

void Launch(const LaunchOptions& options, const std::vector<std::string>& command,
            std::span<char*> own_words) {
  ReserveStandardDescriptors();
  UniqueFd signals;
  std::optional<Services> services;
  try {
    signals = WatchSignals();
    services.emplace(options, command);
  } catch (const std::exception& error) {
    Warn(fmt::format("{}; running the job without hangscope", error.what()));
    Exec(command);
  }

  // Ranks whose parent has died stay our descendants, where the agent looks for them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t job = StartJob(command, services->JobEnvironment(), TakeOverSignals());
  if (job < 0) {
    Warn(fmt::format("cannot start the job ({}): check the limit on processes", ErrnoText()));
    services.reset();
    _exit(kExitCannotRun);
  }
  LetGoOfInheritedDescriptors();
  const int status = ChildJob(job, std::move(signals), *services, own_words).Run();
  services.reset();
  EndLike(status);
}

}  // namespace hangscope
