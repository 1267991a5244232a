// Passes the launcher's signals on to the job, each exactly once, and stops when the job is
// stopped from the terminal, so that the shell sees it.
//
// A command such as `timeout` makes itself a group leader. Started from a shell it would be one
// already; here it leaves our group, so the terminal and the group's signals must follow it.
#pragma once

#include <sys/signalfd.h>

#include "rank_agent/launcher/signal_decoy.h"
#include "schemas/base/clock.h"

namespace hangscope {

class SignalRelay {
 public:
  SignalRelay(pid_t job, std::span<char*> own_words);
  SignalRelay(const SignalRelay&) = delete;
  ~SignalRelay();

  void OnSignal(const signalfd_siginfo& received);
  // `signal` is 0 when it is continued.
  void OnJobStopped(int signal);
  // Returns when to call again.
  Instant OnTime(Instant now);

 private:
  bool JobLeadsInOurPlace() const;
  void HandOverTerminal() const;
  void StopIfDue();

  const pid_t job_;
  const SignalDecoy decoy_;
  const UniqueFd terminal_;
  const Instant started_ = Clock::now();
  int stop_request_ = 0;
  Instant stop_requested_at_;
  int job_stopped_by_ = 0;
};

}  // namespace hangscope
