// The analysis: a pure function from a snapshot to a verdict. docs/diagnosis.md has its reasoning.
#pragma once

#include <memory>

#include "collector/analysis/rules/claim.h"
#include "collector/analysis/sources/known_errors.h"

namespace hangscope {

// A claim that stands. Only Decide makes one.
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
  double price = 0;             // the claim's; 0 if unknown
  Attribution attribution;
  std::optional<Frame> where;
  std::optional<Branching> branching;
  RankSet to_compare;
  // These two point into the facts.
  std::vector<size_t> waits;  // that it holds up directly, the oldest first
  Detail detail;

  // The check that another look may yet answer. Until then it is no finding of the job's.
  std::optional<Check> doubt;
  double limit_seconds = 0;       // what kLasted asks for; 0 while it is only just seen
  bool limit_by_history = false;  // of the job's own pauses
  std::optional<size_t> episode;  // that it continues, in the snapshot's history
  bool progressing = false;       // nothing is held up, or someone works on it
  bool may_follow = false;        // these two are the claim's
  bool may_be_at_work = false;
  bool overdue = false;  // it has outlasted the slow limit
  bool may_end = false;  // the evidence is enough to end the job on

  RankSet Implicated() const { return culprits | suspects; }
  RankSet WhoseDevicesMatter() const {
    if (kind == Kind::kMismatch || kind == Kind::kCycle) return {};
    // A broken link stalls both its ends, and may be the one at the other.
    return kind == Kind::kStalled ? Implicated() | waiting : Implicated();
  }
};

// What became of a claim, for --explain.
struct Ruling {
  struct Answered {
    Check check;
    Truth truth;
    bool waived = false;
  };

  Kind kind = Kind::kAbsent;
  RankSet accused;
  std::vector<Answered> checks;
  std::optional<Kind> yields_to;
};

struct Verdict {
  // What there is to say of a job without findings.
  enum Quiet {
    kOneLook,
    kSuspended,
    kPaused,
    kInDumps,
    kInLogs,
    kNoRecords,
    kReported,
    kMoving,
    kIdle,
    kStandstill
  };

  JobState state = JobState::kUnknown;
  std::vector<Finding> findings;  // those in doubt come last
  Quiet quiet = kOneLook;
  RankSet excused;  // they wait for an announced pause
  std::vector<Ruling> rulings;
  bool wants_another_look = false;
  // It points into the snapshot, and holds only for as long as that is unchanged.
  std::shared_ptr<const Facts> facts;

  RankSet Implicated() const;
  RankSet Culprits() const;
};

Verdict Judge(const Snapshot& snapshot);

// Those of which a report shows the text.
Stack NamedLines(const Facts& facts, const Finding& finding);

// The kinds that continue an episode of this one, as bits.
uint32_t KindsLike(Kind kind);

}  // namespace hangscope
