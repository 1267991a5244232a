// What the page's clients are shown: the latest pulse and verdict, as the watchdog's thread posts
// them. Any thread may read it.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "collector/report/views/rank_states.h"
#include "collector/watchdog/watchdog.h"

namespace hangscope {

// What one look has shown.
struct Picture {
  int64_t id = 0;  // the wall clock, in milliseconds
  Instant taken;
  Diagnosis diagnosis;
  std::string view;                  // PictureView
  std::vector<double> wait_seconds;  // of each rank that waits, ascending
};

// What the ranks' histories last gave.
struct LatestSteps {
  int64_t id = 0;    // as a picture's
  std::string view;  // StepsView
  int64_t step = 0;
  double step_seconds = 0;
  double slowdown = 1;  // a step's time, against that before
  std::map<Rank, double> waiting;
};

struct Situation {
  bool connected = false;
  std::string problem = "connecting to the broker";  // if it is not
  Pulse pulse;                                       // the last one
  int64_t roster_id = 0;                   // 0 until a pulse; changes when ranks appear or restart
  std::shared_ptr<const Picture> picture;  // null until somebody has asked, and a look is done
  std::shared_ptr<const LatestSteps> steps;  // null until there are any
  RankStates states = StatesOf({}, {});
  Instant last_progress = Clock::now();

  JobState State() const {
    return connected && picture ? picture->diagnosis.state : JobState::kUnknown;
  }
};

// It holds from `time_ms` on the wall clock until the next one.
struct ProgressSample {
  int64_t time_ms = 0;
  std::string_view state;  // the verdict's, "unwatched" or "disconnected"
  size_t running = 0;
  size_t waiting = 0;
  size_t ranks = 0;
};

class JobBoard : public Audience {
 public:
  std::optional<Question> TakeQuestion() override;
  void OnPulse(const Pulse& pulse) override;
  void OnVerdict(const Snapshot& snapshot, const Verdict& verdict) override;
  void OnTrends(std::span<const Trend> trends, const Worlds& worlds) override;
  void OnLost(const std::string& problem) override;

  Situation Now() const;
  // Keeps the verdicts coming for a while, and returns the situation at once.
  Situation Ask(bool fresh = false);
  // The same, but waits for a first verdict, or with `fresh` for a new one, if one can come.
  Situation AwaitVerdict(bool fresh, Duration patience);
  // The situation once `ready` holds for it, or `patience` is over.
  Situation Await(const std::function<bool(const Situation&)>& ready, Duration patience) const;
  std::vector<ProgressSample> SamplesAfter(int64_t time_ms) const;

 private:
  // With the mutex held.
  void OnChange();

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::optional<Question> question_;
  Instant asked_at_;
  Situation situation_;
  std::deque<ProgressSample> samples_;
};

}  // namespace hangscope
