#include "rank_agent/launcher/helper.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "rank_agent/inspect/proc/rank_claim.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

void BecomeHelper(int lifeline, const UniqueFd& socket) {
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
  dup2(lifeline, STDIN_FILENO);
  dup2(UniqueFd(open("/dev/null", O_WRONLY)).Get(), STDOUT_FILENO);
  if (socket) dup2(socket.Get(), kHelperSocketFd);
  for (int fd = 0; fd <= kHelperSocketFd; ++fd) fcntl(fd, F_SETFD, 0);
  closefrom(socket ? kHelperSocketFd + 1 : kHelperSocketFd);
  // Or the agent would take itself for a rank.
  for (const RankVariables& names : kRankVariables) unsetenv(names.rank.data());
}

}  // namespace

Helper::Helper(std::string name, UniqueFd socket, std::function<void()> run)
    : name_(std::move(name)), socket_(std::move(socket)), run_(std::move(run)) {}

Instant Helper::OnTime(Instant now) {
  if (now >= start_at_) Start(now);
  return start_at_;
}

void Helper::Start(Instant now) {
  start_at_ = now + 2s;  // In case the system has no room for it now.
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  const UniqueFd childs_end(ends[0]);
  lifeline_ = UniqueFd(ends[1]);
  pid_ = fork();
  if (pid_ == 0) {
    BecomeHelper(childs_end.Get(), socket_);
    try {
      run_();
    } catch (const std::exception& error) {
      Warn(error.what());
    }
    _exit(kExitCannotRun);
  }
  started_ = now;
  if (Running()) start_at_ = Instant::max();
}

void Helper::OnChildEnded(pid_t pid, int wait_status, Instant now) {
  if (pid != pid_) return;
  pid_ = 0;
  // One that exits was not needed or has said why it cannot run, and would only say it again.
  if (dismissed_ || !WIFSIGNALED(wait_status)) return Dismiss();
  pause_ = now - started_ > 10s ? 50ms : std::clamp<Duration>(2 * pause_, 50ms, 2s);
  start_at_ = now + pause_;
  if (!std::exchange(warned_, true)) {
    Warn(fmt::format("the {} ended ({}) and is being restarted; the job is not affected", name_,
                     strsignal(WTERMSIG(wait_status))));
  }
}

bool Helper::AtWork() const {
  return Running() && ReadStat(pid_).value_or(ProcessStat{}).state != 'Z';
}

void Helper::Dismiss() {
  dismissed_ = true;
  start_at_ = Instant::max();
  lifeline_ = {};
  socket_ = {};
}

}  // namespace hangscope
