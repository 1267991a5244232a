// Follows the broker's pulses on a thread of its own, and keeps the latest verdict beside them.
// That costs the ranks nothing. Any thread may call it.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "collector/report/views/rank_states.h"
#include "collector/web/serve.h"

namespace hangscope {

// What one look has shown.
struct Picture {
  int64_t id = 0;  // the wall clock, in milliseconds
  Instant taken;
  Diagnosis diagnosis;
  std::string view;                  // PictureView
  std::vector<double> wait_seconds;  // of each rank that waits, ascending
};

struct Situation {
  bool connected = false;
  std::string problem = "connecting to the broker";  // if it is not
  Pulse pulse;                                       // the last one
  uint64_t pulse_count = 0;
  int64_t roster_id = 0;                   // changes when ranks appear or restart
  std::shared_ptr<const Picture> picture;  // null until somebody has asked, and a look is done
  RankStates states = StatesOf({}, {});
  Instant last_progress = Clock::now();

  JobState State() const { return picture ? picture->diagnosis.state : JobState::kUnknown; }
};

// It holds from `time_ms` on the wall clock until the next one.
struct ProgressSample {
  int64_t time_ms = 0;
  std::string_view state;  // the verdict's, "unwatched" or "disconnected"
  size_t running = 0;
  size_t waiting = 0;
  size_t ranks = 0;
};

class PulseLog {
 public:
  explicit PulseLog(const ServeOptions& options);

  Situation Now() const;
  // The situation once `ready` holds for it, or `patience` is over.
  Situation Await(const std::function<bool(const Situation&)>& ready, Duration patience) const;
  std::vector<ProgressSample> SamplesAfter(int64_t time_ms) const;
  void SetPicture(std::shared_ptr<const Picture> picture);

 private:
  [[noreturn]] void Follow();
  void OnPulse(const Pulse& pulse);
  // With the mutex held.
  void OnChange();

  const ServeOptions& options_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Situation situation_;
  std::deque<ProgressSample> samples_;
};

}  // namespace hangscope
