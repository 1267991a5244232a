// Decides when to look at a job, when a verdict is settled, and when it is worth an incident or the
// job's end. `diagnose`, the watchdog and the page carry out its actions. It does no I/O and reads
// no clock.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "collector/monitor/blind_spots.h"
#include "collector/monitor/episodes.h"
#include "collector/monitor/pace_news.h"
#include "schemas/base/clock.h"

namespace hangscope {

// Longer than a browser lets a hidden tab sleep, and than Prometheus waits between scrapes.
inline constexpr std::chrono::seconds kAttentionSpan{150};

struct Tick {};
// Somebody wants verdicts for that long; if `fresh`, a new one now.
struct Question {
  bool fresh = false;
};
// A verdict is that of the look just asked for, on a snapshot that Monitor::Brief has filled in.
using Event = std::variant<Tick, Question, Pulse, std::span<const Trend>, const Verdict*>;

struct Actions {
  enum Look { kNone, kLook, kSampleAndLook, kExamineFailure };

  bool restarted = false;  // earlier looks are of other processes
  Look look = kNone;
  std::vector<Notice> notices;
  std::vector<size_t> mentions;  // findings that are worth a line
  bool settled = false;          // the verdict answers the question
  bool report = false;
  bool release = false;  // ranks that have announced a failure
  bool terminate = false;
  RankSet only;  // those are to be ended, where the rest of the job may go on; empty for all
};

class Monitor {
 public:
  struct Settings {
    std::optional<double> hang_after;
    // Only with one does it look unasked and report, and then it times each wait for itself.
    std::optional<double> slow_limit;
    bool terminates = false;
    double patience = 10;  // for how long a verdict that is in doubt is kept from whoever asks
  };

  explicit Monitor(const Settings& settings) : settings_(settings) {}

  Actions Step(const Event& event, Instant now);
  // Gives it the history and the limits that it is to be judged by.
  void Brief(Snapshot& snapshot, Instant now);
  bool Asked() const { return asked_at_.has_value(); }

 private:
  // Ranks that stopped making progress at one time, and have made none since.
  struct Cohort {
    RankSet ranks;
    double since;
  };
  // All that a restart of the job undoes.
  struct Attempt {
    Episodes episodes;
    PaceNews pace;
    std::vector<Cohort> cohorts;
    bool has_moved = false;
    double last_clear = 0;
    std::optional<double> next_look;
    int quick_looks_left = 0;
    double allowance = 20;  // of looks that nothing but a pause calls for
    bool wants_samples = false;
    RankSet failed;    // by the pulses
    RankSet examined;  // failed ranks
    RankSet reported_stragglers;
    RankSet polling;
    std::map<Rank, double> sleep_ends;
    bool standing_still = false;  // at the last look, with nobody at work
    bool standstill_noticed = false;
    bool terminated = false;
  };

  void Advance(Instant now);
  bool Unattended() const { return settings_.slow_limit.has_value(); }
  bool IsAnotherAttempt(const Pulse& pulse) const;
  // All that it remembers comes to go by these numbers.
  void Renumber(const Worlds& worlds);
  void OnPulse(const Pulse& pulse, Actions& actions);
  void FollowIdleRanks(const Pulse& pulse);
  void FollowSleeps(const Verdict& verdict);
  double IdleSince(const RankSet& ranks) const;
  double HangLimit() const;
  bool WantsLook() const;
  void OnVerdict(const Verdict& verdict, Actions& actions);
  void Weigh(const Verdict& verdict, size_t index, Actions& actions);
  void Schedule(const Finding& finding, const Episodes::Followed& episode, bool sampled);
  void LookBy(double time);

  const Settings settings_;
  // Seconds for which we have watched. All times below are on this clock.
  double time_ = 0;
  std::optional<Instant> last_event_;
  bool busy_ = false;  // with our last actions
  Pulse pulse_;
  Worlds numbering_;
  BlindSpots blind_spots_;
  Attempt attempt_;
  double last_look_ = -1;
  double attended_until_ = -1;
  std::optional<double> asked_at_;  // of a question that no verdict has settled yet
};

}  // namespace hangscope
