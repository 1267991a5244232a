// A verdict in words. It points into nothing, so it may outlive its snapshot.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

std::string_view NameOf(JobState state);
std::string_view NameOf(Kind kind);
std::string_view NameOf(Domain domain);
std::string_view NameOf(Action action);
std::string_view NameOf(Phase phase);

// Where a finding shows in a group's collectives.
struct Parting {
  ProcessGroup group;
  int64_t sequence = 0;
  std::string why;
};

// A variable whose value sets the accused apart.
struct Difference {
  std::string name;
  std::string value;
  std::string peers_value;
  RankSet peers;
};

struct NamedProcess {
  Role role = Role::kRank;
  std::string world;
  Rank rank = 0;  // in that world
  std::string host;
  int32_t pid = 0;
  std::string name;
  bool culprit = false;  // or else a suspect
};

struct StepReached {
  int64_t step = 0;
  bool reported = false;  // by hangscope.progress, and not counted by us
  double seconds = 0;     // of each; 0 if unknown
};

// Its `waits` and `detail` are empty.
struct WordedFinding : Finding {
  std::string summary;
  std::vector<NamedProcess> processes;
  RankSet there;      // those that are at `where`
  std::string doing;  // what the culprit does there, such as "blocked in queue.get"
  std::vector<AwaitedThread> waits_on;  // its own threads or helpers that it waits for
  std::optional<Divergence> first_divergence;
  std::vector<Parting> partings;
  std::vector<SourceLine> source;  // of the lines that it names
  std::vector<Difference> differences;
  std::vector<std::string> evidence;
  std::string traceback;  // not printable
  std::vector<Quote> quotes;
  std::string next_step;
  std::optional<StepReached> step;
  double lost_seconds = 0;  // in each step; 0 if unknown
  std::optional<Slowdown> slowdown;
};

struct Diagnosis {
  JobState state = JobState::kUnknown;
  std::string summary;  // for a job with no findings, or with ones that are not sure yet
  std::vector<WordedFinding> findings;
  std::vector<Unanswered> unanswered;
  Worlds worlds;
  std::optional<StepReached> step;  // by the main world

  RankSet Implicated() const;
};

// Findings that are in doubt are shown only if there are no others. `below_stacks`, the advice
// names no request: the stacks are at hand, and after `attach` there is no agent left to ask.
Diagnosis InWords(const Snapshot& snapshot, const Verdict& verdict, bool below_stacks = false);
WordedFinding InWords(const Snapshot& snapshot, const Facts& facts, const Finding& finding,
                      bool below_stacks = false);

// Keeps the findings that involve the world of that name.
void NarrowTo(std::string_view name, const Facts& facts, Diagnosis& diagnosis);

inline Diagnosis Diagnose(const Snapshot& snapshot) {
  return InWords(snapshot, Judge(snapshot));
}

// "all_reduce #6 of group tp [2-3]"
std::string Describe(const Wait& wait);
// "a call from f (a.py:3) paired with one from g (a.py:9)"
std::string Describe(const Divergence& divergence);
// "rank 2 is in evaluate, rank 0 in training_step"
std::string Describe(const Branching& branching);
// "after 120 steps of 135 ms each"
std::string Describe(const StepReached& reached);
// "step: 6 here, 5 on ranks 0-1"
std::string Describe(const Difference& difference);
// Such as "held by" or "perhaps on".
std::string_view HowWaitedOn(const AwaitedThread& other);
// Printable; empty if its text is unknown.
std::string SourceOf(const WordedFinding& finding, const Frame& frame);
// "step 7" or "steps 7 to 9", as those of `ranks` that call hangscope.progress last said.
std::string DescribeSteps(const Facts& facts, const RankSet& ranks);
// "ranks 0-1 in load (train.py:12)", for the first few lines that `ranks` are on.
std::vector<std::string> DescribePlaces(const Facts& facts, const RankSet& ranks);

}  // namespace hangscope
