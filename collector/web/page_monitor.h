// Looks at the job for all of the page's clients at once, on a thread of its own, at the watchdog's
// pace. While nobody asks for a verdict, it leaves the job alone. Any thread may call it.
#pragma once

#include <atomic>

#include "collector/web/pulse_log.h"

namespace hangscope {

class Observer;

class PageMonitor {
 public:
  PageMonitor(const ServeOptions& options, PulseLog& log);

  // Keeps it looking for a while, and returns the situation at once.
  Situation Watch();
  // The same, but waits for a first verdict, or with `fresh` for a new one, if one can come.
  Situation AwaitVerdict(bool fresh, Duration patience);

 private:
  [[noreturn]] void Run();
  // Returns when nobody watches any more, or the job is gone or has been restarted.
  void KeepWatch();
  void Publish(Observer& observer);
  bool Watched() const { return Clock::now() < watched_until_.load(); }

  const ServeOptions& options_;
  PulseLog& log_;
  std::atomic<Instant> watched_until_;
  std::atomic<bool> fresh_wanted_ = false;
};

}  // namespace hangscope
