// Stays with a job: follows its pulses, carries out the monitor's actions, records incidents, and
// keeps the page up to date.
#pragma once

#include <optional>
#include <string>

#include "collector/gather/live/observer.h"
#include "schemas/flags/watch_settings.h"

namespace hangscope {

// Whoever shows the verdicts as they come. The watchdog's thread calls it.
class Audience {
 public:
  virtual ~Audience() = default;

  // One that has been asked since the last call.
  virtual std::optional<Question> TakeQuestion() = 0;
  virtual void OnPulse(const Pulse& pulse) = 0;
  virtual void OnVerdict(const Snapshot& snapshot, const Verdict& verdict) = 0;
  virtual void OnTrends(std::span<const Trend> trends, const Worlds& worlds) = 0;
  virtual void OnLost(const std::string& problem) = 0;
};

struct WatchOptions {
  Address broker;
  WatchSettings settings;
  bool json = false;  // also print each verdict on stdout
  // Under a launcher we serve only its job, wait for the broker without a word, and leave when
  // standard input ends. Alone and with no audience, we leave when the broker has gone.
  std::optional<std::string> launchers_job;
  // On a standby's host: when the lost broker was last heard. Its watchdog saw all until then.
  std::optional<int64_t> took_over_ns;
  Audience* audience = nullptr;
  std::function<void()> on_dismissal = [] {};  // any thread may call it
  // If set, we only serve the audience, and wait this long for each answer.
  std::optional<Duration> page_only_timeout;
};

// Returns whether there was an incident. Throws Error if, alone, it cannot reach the broker at all.
bool Watch(const WatchOptions& options);

}  // namespace hangscope
