#include "rank_agent/launcher/service.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/ipc/launcher_line.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

void BecomeService(int lifeline, int socket, int memory) {
  setpgid(0, 0);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                           SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU}) {
    std::signal(signal, SIG_IGN);
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) std::signal(signal, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  WriteAll(UniqueFd(open("/proc/self/oom_score_adj", O_WRONLY)).Get(), "1000");
  // By way of higher numbers, since any of these may be where another is to go.
  const int null = open("/dev/null", O_WRONLY);
  int wanted[] = {lifeline, null, STDERR_FILENO, socket < 0 ? null : socket, memory};
  static_assert(kServiceSocketFd == 3 && kMemoryFd == 4);
  for (int& fd : wanted) fd = fcntl(fd, F_DUPFD, kMemoryFd + 1);
  for (int fd = 0; fd <= kMemoryFd; ++fd) dup2(wanted[fd], fd);
  closefrom(kMemoryFd + 1);
  // Or the agent would take itself for a rank.
  for (const RankVariables& names : kRankVariables) unsetenv(names.rank.data());
}

}  // namespace

void Service::Begin(Program program) {
  program_ = std::move(program);
  lifeline_ = {};
  reached_.clear();
  dismissed_ = false;
  replaced_ = Running();
  start_at_ = Running() ? Instant::max() : Instant();
}

Instant Service::OnTime(Instant now) {
  if (now >= start_at_) Start(now);
  return start_at_;
}

void Service::Start(Instant now) {
  start_at_ = now + 2s;  // In case the system has no room for it now.
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  const UniqueFd childs_end(ends[0]);
  lifeline_ = UniqueFd(ends[1]);
  pid_ = fork();
  if (pid_ == 0) {
    BecomeService(childs_end.Get(), program_.socket, memory_);
    try {
      program_.run();
    } catch (const std::exception& error) {
      Warn(error.what());
    }
    _exit(kExitCannotRun);
  }
  started_ = now;
  if (Running()) start_at_ = Instant::max();
}

void Service::OnChildEnded(int wait_status, Instant now) {
  pid_ = 0;
  reached_.clear();
  if (dismissed_) return;
  start_at_ = now;
  if (std::exchange(replaced_, false)) return;
  // It was not needed, or has said why it cannot run and would only say it again.
  if (WIFEXITED(wait_status) &&
      (WEXITSTATUS(wait_status) == kExitNothingWrong || WEXITSTATUS(wait_status) == kExitCannotRun))
    return Dismiss();
  pause_ = now - started_ > 10s ? 50ms : std::clamp<Duration>(2 * pause_, 50ms, 2s);
  start_at_ = now + pause_;
  if (std::exchange(killed_, true)) return;
  Warn(fmt::format("the {} ended ({}) and is being restarted; the job is not affected", name_,
                   WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status))
                                            : fmt::format("status {}", WEXITSTATUS(wait_status))));
}

bool Service::OnItsWayTo(Milestone milestone) const {
  return !Reached(milestone) && (Running() || start_at_ != Instant::max());
}

bool Service::AtWork() const {
  return Running() && ReadStat(pid_).value_or(ProcessStat{}).state != 'Z';
}

void Service::Dismiss() {
  dismissed_ = true;
  start_at_ = Instant::max();
  lifeline_ = {};
}

}  // namespace hangscope
