#include "rank_agent/launcher/signal_relay.h"

#include <fcntl.h>

#include "rank_agent/launcher/job.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

bool IsTerminalStop(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

}  // namespace

SignalRelay::SignalRelay(pid_t job, std::span<char*> own_words)
    : job_(job),
      decoy_(own_words),
      terminal_(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}

SignalRelay::~SignalRelay() {
  if (tcgetpgrp(terminal_.Get()) == job_) tcsetpgrp(terminal_.Get(), getpgrp());
}

void SignalRelay::OnSignal(const signalfd_siginfo& received) {
  const auto signal = static_cast<int>(received.ssi_signo);
  const auto sender = static_cast<pid_t>(received.ssi_pid);
  // A key always goes to the whole group, even if the decoy merged two quick presses into one.
  const bool from_keyboard =
      received.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
  const bool widely_sent = decoy_.AlsoReceived(signal, sender) || from_keyboard;
  if (signal == SIGCONT) {
    stop_request_ = 0;
    HandOverTerminal();
  }
  // Neither our own SIGPIPE nor the job's word to its parent is meant for the job.
  if (sender != getpid() && sender != job_ && !(widely_sent && getpgid(job_) == getpgrp())) {
    kill(widely_sent && JobLeadsInOurPlace() ? -job_ : job_, signal);
  }
  if (IsTerminalStop(signal)) {
    stop_request_ = signal;
    stop_requested_at_ = Clock::now();
  }
  StopIfDue();
}

void SignalRelay::OnJobStopped(int signal) {
  job_stopped_by_ = signal;
  if (IsTerminalStop(signal) && tcgetpgrp(terminal_.Get()) == job_) stop_request_ = signal;
  StopIfDue();
}

// Nothing tells us that the job has changed its group, and it does so as it starts.
Instant SignalRelay::OnTime(Instant now) {
  if (!terminal_ || now - started_ > 5s) return Instant::max();
  HandOverTerminal();
  return now + std::max<Duration>((now - started_) / 4, 2ms);
}

bool SignalRelay::JobLeadsInOurPlace() const {
  return getpgrp() == getpid() && getpgid(job_) == job_;
}

void SignalRelay::HandOverTerminal() const {
  if (!JobLeadsInOurPlace() || tcgetpgrp(terminal_.Get()) != getpgrp()) return;
  // It may have been stopped already, for reading in the background.
  if (tcsetpgrp(terminal_.Get(), job_) == 0) kill(-job_, SIGCONT);
}

// A job stopped by a signal of its own may be continued the same way, which would leave us stopped.
// Only a job that answers the request at once, as an editor does, may use another signal for it.
void SignalRelay::StopIfDue() {
  if (stop_request_ == 0 || job_stopped_by_ == 0) return;
  if (job_stopped_by_ != stop_request_ && Clock::now() - stop_requested_at_ > 200ms) return;
  job_stopped_by_ = 0;
  SufferSignal(std::exchange(stop_request_, 0));
}

}  // namespace hangscope
