#include "rank_agent/launcher/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>

#include "rank_agent/inspect/access.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/outfit.h"
#include "rank_agent/launcher/signal_relay.h"
#include "schemas/command_line.h"
#include "schemas/error.h"
#include "schemas/system.h"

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

class Supervisor {
 public:
  Supervisor(pid_t job, UniqueFd signals, std::vector<Helper>& helpers, std::span<char*> own_words)
      : job_(job), signals_(std::move(signals)), helpers_(helpers), relay_(job, own_words) {}

  // Returns the job's wait status.
  int Run() {
    while (!job_status_) {
      Instant wake = relay_.OnTime(Clock::now());
      for (Helper& helper : helpers_) wake = std::min(wake, helper.OnTime(Clock::now()));
      HandleEvents(wake);
    }
    // Long enough to leave nothing behind as a rule. A broker that lingers for other nodes stays.
    const Instant deadline = Clock::now() + 300ms;
    for (Helper& helper : helpers_) helper.Dismiss();
    while (std::ranges::any_of(helpers_, &Helper::Running) && Clock::now() < deadline) {
      HandleEvents(deadline);
    }
    return *job_status_;
  }

 private:
  void HandleEvents(Instant deadline) {
    std::vector<pollfd> readable = {{signals_.Get(), POLLIN, 0}};
    for (const Helper& helper : helpers_) readable.push_back({helper.Line(), POLLIN, 0});
    poll(readable.data(), readable.size(), MillisecondsUntil(deadline));
    for (size_t i = 0; i < helpers_.size(); ++i) {
      if (readable[i + 1].revents == POLLIN) ServeAsAncestor(helpers_[i].Line());
      if (readable[i + 1].revents > POLLIN) helpers_[i].OnLineClosed();
    }
    signalfd_siginfo received{};
    while (read(signals_.Get(), &received, sizeof(received)) > 0) {
      if (received.ssi_signo == SIGCHLD) {
        Reap();
      } else if (!job_status_) {
        relay_.OnSignal(received);
      }
    }
  }

  void Reap() {
    int status = 0;
    // Other threads of ours pause ranks' threads for the agent, and such stops are theirs to
    // handle.
    constexpr int kOptions = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, kOptions)) > 0;) {
      if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
        if (pid == job_ && status >> 16 == 0)
          relay_.OnJobStopped(WIFSTOPPED(status) ? WSTOPSIG(status) : 0);
      } else if (pid == job_) {
        job_status_ = status;
      } else {
        for (Helper& helper : helpers_) helper.OnChildEnded(pid, status, Clock::now());
      }
    }
  }

  const pid_t job_;
  const UniqueFd signals_;
  std::vector<Helper>& helpers_;
  SignalRelay relay_;
  std::optional<int> job_status_;
};

}  // namespace

void Launch(const std::string& chosen_broker, const std::vector<std::string>& command,
            std::span<char*> own_words) {
  ReserveStandardDescriptors();
  sigset_t all;
  sigfillset(&all);
  UniqueFd signals(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  std::optional<Outfit> outfit;
  try {
    if (!signals) throw Error("cannot watch signals ({})", ErrnoText());
    outfit.emplace(chosen_broker, command);
  } catch (const std::exception& error) {
    Warn(fmt::format("{}; running the job without hangscope", error.what()));
    Exec(command);
  }

  // Ranks whose parent has died stay our descendants, where the agent looks for them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t job = StartJob(command, outfit->JobEnvironment(), TakeOverSignals());
  if (job < 0) {
    Warn(fmt::format("cannot start the job ({}): check the limit on processes", ErrnoText()));
    outfit.reset();
    _exit(kExitCannotRun);
  }
  LetGoOfInheritedDescriptors();
  const int status = Supervisor(job, std::move(signals), outfit->Helpers(), own_words).Run();
  outfit.reset();
  EndLike(status);
}

}  // namespace hangscope
