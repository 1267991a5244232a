#include "rank_agent/launcher/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <filesystem>

#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/services.h"
#include "rank_agent/launcher/supervisor.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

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

}  // namespace

void Launch(const LaunchOptions& options, const std::vector<std::string>& command,
            std::span<char*> own_words) {
  ReserveStandardDescriptors();
  sigset_t all;
  sigfillset(&all);
  UniqueFd signals(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  std::optional<Services> services;
  try {
    if (!signals) throw Error("cannot watch signals ({})", ErrnoText());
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
  const int status = Supervisor(job, std::move(signals), *services, own_words).Run();
  services.reset();
  EndLike(status);
}

}  // namespace hangscope
