// Passes the launcher's signals on to the job, each exactly once, and stops when the job is
// stopped from the terminal, so that the shell sees it.
#pragma once

#include <sys/signalfd.h>

#include "rank_agent/launcher/signal_witness.h"

namespace hangscope {

class SignalRelay {
 public:
  SignalRelay(pid_t job, std::span<char*> own_words) : job_(job), witness_(own_words) {}

  void OnSignal(const signalfd_siginfo& received);
  void OnJobStopped(bool stopped);

 private:
  bool ReachedJob(const signalfd_siginfo& received) const;
  void StopIfDue();

  const pid_t job_;
  const SignalWitness witness_;
  int stop_signal_ = 0;
  bool job_stopped_ = false;
};

}  // namespace hangscope
