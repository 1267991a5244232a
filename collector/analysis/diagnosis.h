// The analysis: a pure function from a snapshot to findings. docs/diagnosis.md has its reasoning.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// In order of precedence.
enum class JobState { kHealthy, kUnknown, kSlow, kHung, kFailed };
inline constexpr JobState kJobStates[] = {JobState::kHealthy, JobState::kUnknown, JobState::kSlow,
                                          JobState::kHung, JobState::kFailed};

enum class Kind {
  kMismatch,
  kExited,
  kStopped,
  kSilent,
  kNeverJoined,
  kAbsent,
  kCycle,
  kStalled,
  kBusy,
  kStraggler
};

std::string_view NameOf(JobState state);
std::string_view NameOf(Kind kind);

// Where two ranks' calls first paired up from different lines.
struct Divergence {
  std::string group;
  int64_t sequence = 0;
  Frame culprit;
  Frame peers;
};

struct WaitLink {
  RankSet ranks;
  RankSet wait_for;
};

struct Finding {
  Kind kind = Kind::kAbsent;
  JobState state = JobState::kHung;
  RankSet culprits;
  // Where the evidence does not decide, the fault lies among these, and there is no culprit.
  RankSet suspects;
  RankSet waiting;
  RankSet followers;            // they failed, or were ended, only because of this
  std::vector<WaitLink> chain;  // nearest to the cause first
  double seconds = 0;           // how long it has lasted; 0 if unknown
  std::string summary;
  std::optional<Frame> where;
  std::string doing;                 // what the culprit does there, such as "blocked in queue.get"
  std::vector<StackGroup> waits_on;  // its own threads or helpers that it waits for
  std::optional<Divergence> first_divergence;
  std::vector<std::string> evidence;
  std::string next_step;

  // For the analysis and those who feed it.
  RankSet to_compare;          // whose call sites or profiles would give `where`
  double watched_seconds = 0;  // the history behind a straggler
  bool stuck = false;          // a mismatch that ranks are still waiting on

  bool certain = false;  // no further waiting could end it

  RankSet Implicated() const { return culprits | suspects; }
};

struct Diagnosis {
  JobState state = JobState::kUnknown;
  std::string summary;  // for a job with no findings, or with ones that are not sure yet
  std::vector<Finding> findings;
  std::vector<Unanswered> unanswered;
  bool wants_another_look = false;

  RankSet Implicated() const;
};

Diagnosis Diagnose(const Snapshot& snapshot);

}  // namespace hangscope
