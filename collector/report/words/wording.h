// What the sentences of all kinds of finding are made with.
#pragma once

#include <fmt/core.h>

#include "collector/report/words/diagnosis.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {

struct Wording {
  // "rank 2 (node-a, pid 4121)"
  std::string Name(const RankSet& ranks) const { return Describe(ranks, directory); }
  const Wait& WaitAt(size_t index) const { return facts.waits.all[index]; }
  template <typename... Args>
  void Summarise(fmt::format_string<Args...> format, Args&&... args) const {
    words.summary = Sentence(fmt::format(format, std::forward<Args>(args)...));
  }
  template <typename... Args>
  void AddEvidence(fmt::format_string<Args...> format, Args&&... args) const {
    words.evidence.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  const Facts& facts;
  const RankDirectory& directory;
  const Finding& finding;
  WordedFinding& words;
  const bool below_stacks;  // as in InWords
  const RankSet accused = finding.Implicated();
};

void Word(const Wording& wording, const MismatchDetail& detail);
void Word(const Wording& wording, const FailureDetail& detail);
void Word(const Wording& wording, const SilenceDetail& detail);
void Word(const Wording& wording, const CycleDetail& detail);
void Word(const Wording& wording, const StragglerDetail& detail);
void Word(const Wording& wording, const RaisedDetail& detail);
void Word(const Wording& wording, const DeviceDetail& detail);
void Word(const Wording& wording, const GroupOrderDetail& detail);
void Word(const Wording& wording, const ResourceDetail& detail);
void Word(const Wording& wording, const RequestDetail& detail);
void Word(const Wording& wording, const LogDetail& detail);
void Word(const Wording& wording, const SlowdownDetail& detail);
void Word(const Wording& wording, const StageDetail& detail);
void Word(const Wording& wording, const UnevenDetail& detail);
// How far the finding's world had come.
void AddStep(const Wording& wording);
void AddFollowers(const Wording& wording);
// What the first of the accused was running out of, and what it last raised.
void AddLastMinutes(const Wording& wording);
// Its traceback, and the lines of a log that decide. The other words go by these.
void AddPrinted(const Wording& wording);
// Of a lock or key that no rank holds.
void WordUnheld(const Wording& wording, const Awaited& awaited);
// Follows one of the accused into its own threads and helpers, and to what they wait for.
void AddCloseUp(const Wording& wording, Rank rank);
// The links of its chain that lead from one world or part to another.
void AddRequests(const Wording& wording);
// The text of its lines, and what sets the accused apart from their peers.
void AddDetails(const Wording& wording, bool with_variables);
void WordStall(const Wording& wording);
// Of ranks that others wait for: gone, stopped, at work or stuck.
void WordRoot(const Wording& wording);
// "blocked in queue.get"
std::string Doing(const RankFacts& its, Kind kind);
// Where the reader finds that rank's stack, such as "`hangscope request stacks --ranks 2`".
std::string WhereStackIs(const Wording& wording, Rank rank);
void AdviseToCompareStacks(const Wording& wording, bool native = false);

}  // namespace hangscope
