// The launcher's loop: relays signals, keeps the helpers running, and serves the agent.
#pragma once

#include <optional>

#include "rank_agent/ipc/launcher_line.h"
#include "rank_agent/launcher/services.h"
#include "rank_agent/launcher/signal_relay.h"

namespace hangscope {

class Supervisor {
 public:
  Supervisor(pid_t job, UniqueFd signals, Services& services, std::span<char*> own_words)
      : job_(job), signals_(std::move(signals)), services_(services), relay_(job, own_words) {}

  // Returns the wait status to end with.
  int Run();

 private:
  void HandleEvents(Instant deadline);
  void HearAgent();
  void TellAgent(const LauncherNews& news);
  void Reap();
  // Returns whether any process is left.
  bool SignalWholeJob(int signal);
  void EndWhatIsLeft();
  void WaitForHelpers();

  const pid_t job_;
  const UniqueFd signals_;
  Services& services_;
  SignalRelay relay_;
  std::optional<int> job_status_;
  bool asked_to_end_ = false;
  bool terminated_ = false;
  Instant kill_at_ = Instant::max();
  int kills_ = 0;
};

}  // namespace hangscope
