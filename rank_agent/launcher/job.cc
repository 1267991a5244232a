#include "rank_agent/launcher/job.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "schemas/base/error.h"
#include "schemas/base/system.h"

namespace hangscope {

InheritedSignals TakeOverSignals() {
  InheritedSignals inherited{};
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited.mask);
  // If SIGCHLD were left ignored, the kernel would discard the job's exit status.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &inherited.on_child);
  return inherited;
}

void Exec(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int cause = errno;
  Warn(fmt::format("cannot run '{}' ({}): check the name and PATH", command[0], ErrnoText(cause)));
  _exit(cause == ENOENT ? 127 : 126);
}

pid_t StartJob(const std::vector<std::string>& command, const Environment& additions,
               const InheritedSignals& signals) {
  const pid_t launcher = getpid();
  const pid_t pid = fork();
  if (pid != 0) return pid;
  // SIGKILL cannot be passed on, and whoever sends it takes the launcher for the job.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launcher) raise(SIGKILL);
  prctl(PR_SET_PTRACER, launcher);
  for (const auto& [name, value] : additions) setenv(name.c_str(), value.c_str(), 1);
  sigaction(SIGCHLD, &signals.on_child, nullptr);
  sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
  Exec(command);
}

void SufferSignal(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

void EndLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  prctl(PR_SET_DUMPABLE, 0);  // Our core would overwrite the job's.
  SufferSignal(WTERMSIG(wait_status));
  _exit(128 + WTERMSIG(wait_status));  // As a container's first process, we cannot be signalled.
}

}  // namespace hangscope
