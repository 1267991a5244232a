#include "rank_agent/launcher/signal_relay.h"

#include "rank_agent/launcher/job.h"

namespace hangscope {

void SignalRelay::OnSignal(const signalfd_siginfo& received) {
  const auto signal = static_cast<int>(received.ssi_signo);
  const auto sender = static_cast<pid_t>(received.ssi_pid);
  // Neither our own SIGPIPE nor the job's word to its parent is meant for the job.
  if (!ReachedJob(received) && sender != getpid() && sender != job_) kill(job_, signal);
  if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) stop_signal_ = signal;
  if (signal == SIGCONT) stop_signal_ = 0;
  StopIfDue();
}

void SignalRelay::OnJobStopped(bool stopped) {
  job_stopped_ = stopped;
  StopIfDue();
}

bool SignalRelay::ReachedJob(const signalfd_siginfo& received) const {
  const auto signal = static_cast<int>(received.ssi_signo);
  // A key always goes to the whole group, even if the witness merged two quick presses into one.
  const bool from_keyboard =
      received.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
  const bool widely_sent =
      witness_.AlsoReceived(signal, static_cast<pid_t>(received.ssi_pid)) || from_keyboard;
  return widely_sent && getpgid(job_) == getpgrp();
}

// A job stopped by a signal of its own may be continued the same way, so that alone never stops us.
void SignalRelay::StopIfDue() {
  if (stop_signal_ == 0 || !job_stopped_) return;
  job_stopped_ = false;
  SufferSignal(std::exchange(stop_signal_, 0));
}

}  // namespace hangscope
