// Keeps the services running and serves the agent, beside a job that we have started or adopted.
// The launcher holds the probes' socket, so they hand the same notes to a restarted agent. It also
// keeps what the agent knew, since the kernel kills our services first when memory runs out.
#pragma once

#include <sys/signalfd.h>

#include <deque>
#include <map>

#include "rank_agent/launcher/services.h"

namespace hangscope {

class Supervisor {
 public:
  // `signals` is a signalfd, or empty to leave signals alone.
  Supervisor(Services& services, UniqueFd signals)
      : services_(services), signals_(std::move(signals)) {}

  // Returns at `wake`, or once something has happened: true if `other` is then readable.
  bool Tend(Instant wake, int other = -1);
  void TellAgent(LauncherNews news);
  // The watchdog goes first, since it needs the others for its last look. Those get `linger`.
  void DismissServices(Duration watchdogs_grace, Duration linger);

  // Whether the broker has heard of our ranks.
  bool Reported() const { return services_.Agent().Reached(Service::kConnected); }
  // True once, when --on-hang terminate wants the job ended.
  bool TakeOrderToEnd();

  std::function<void(const signalfd_siginfo&)> on_signal;
  // For a child that is not a service's end.
  std::function<void(pid_t, int wait_status)> on_child;
  // Whether a signal to end also cuts short the wait for the watchdog.
  bool impatient = false;

 private:
  void HearAgent();
  void HearWatchdog();
  void HearSignals();
  void Reap();

  Services& services_;
  const UniqueFd signals_;
  std::deque<LauncherNews> told_;
  // Ranks, whose ends we note: they may have no probe, or the kernel may have killed the agent.
  std::map<pid_t, UniqueFd> ranks_;
  bool has_had_ranks_ = false;
  bool failed_ = false;
  bool asked_to_end_ = false;
  bool leaving_ = false;
  bool ordered_to_end_ = false;
  bool order_taken_ = false;
};

// Reads all signals, which must be blocked. Throws Error.
UniqueFd WatchSignals();

}  // namespace hangscope
