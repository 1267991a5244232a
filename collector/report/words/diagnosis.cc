#include "collector/report/words/diagnosis.h"

#include <algorithm>
#include <array>

#include "collector/analysis/rules/rules.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string ReportedSteps(const Facts& facts) {
  std::string text;
  for (const auto& [ranks, verb] :
       {std::pair(facts.on_time, "reached"), std::pair(facts.halted, "reported nothing after")}) {
    if (!ranks.empty())
      text +=
          " " + Sentence(fmt::format("{} {} {}", Label(ranks), verb, DescribeSteps(facts, ranks)));
  }
  return text;
}

// The first wait for an answer from another world or part.
std::string Requests(const Facts& facts) {
  for (const Wait& wait : facts.waits.all) {
    if (wait.type == Wait::kRequest && wait.need != Wait::kMayBeIdle && !wait.missing.empty())
      return " " + Sentence(fmt::format("{} {} for {}", Label(wait.waiters),
                                        Verb(wait.waiters, "waits", "wait"), Label(wait.missing)));
  }
  return "";
}

std::string Standstill(const Facts& facts) {
  const RankSet working = facts.working.yes & facts.all_ranks;
  std::vector<std::string> places = DescribePlaces(facts, facts.all_ranks - facts.exited);
  if (!facts.awaited.empty() && !facts.awaited.front().waiters.empty()) {
    places.push_back(fmt::format("{} waiting for {}", Label(facts.awaited.front().waiters),
                                 Printable(NameOf(facts.awaited.front().resource))));
  }
  return fmt::format(
      "No collective began or ended in {}, and no rank is seen waiting for another. {} {}",
      DescribeSeconds(facts.watched_seconds),
      working.empty()
          ? "No rank is visibly working."
          : Sentence(fmt::format("{} {} working", Label(working), Verb(working, "is", "are"))),
      places.empty() ? "`hangscope request stacks` shows where they are."
                     : Sentence("we see " + Join(places, "; ")));
}

std::string DescribeQuiet(const Snapshot& snapshot, const Verdict& verdict) {
  const Facts& facts = *verdict.facts;
  const std::string going = fmt::format("{} of {}", (facts.moving | facts.on_time).size(),
                                        Count(facts.all_ranks.size(), "rank"));
  const RankSet restless = snapshot.looks.back().sampled - snapshot.looks.back().parked;
  const RankSet& waiting = verdict.excused;
  switch (verdict.quiet) {
    case Verdict::kOneLook:
      return "One look cannot tell stuck from moving.";
    case Verdict::kSuspended:
      return "Every rank is stopped: the whole job is suspended. Resume it, and ask again.";
    case Verdict::kPaused:
      return Sentence(fmt::format("{} {} within a pause announced by expect_pause{}",
                                  Label(facts.pausing), Verb(facts.pausing, "is", "are"),
                                  waiting.empty() ? ""
                                                  : fmt::format(", and {} {}", Label(waiting),
                                                                Verb(waiting, "waits", "wait"))));
    case Verdict::kInDumps:
      return "No rank waits for another in these dumps. If the job was hung, the cause lies "
             "outside the recorded collectives: `hangscope diagnose` on the live job sees the "
             "stacks.";
    case Verdict::kInLogs:
      return "The log shows no failure. A job that hangs prints none before its timeout: "
             "`hangscope attach` can look at one that still runs.";
    case Verdict::kNoRecords:
      return fmt::format(
          "No rank is seen stuck in communication{}. Without records of the collectives, from a "
          "job that has joined a group under `hangscope`, that is all we can tell.",
          restless.empty() ? ""
                           : fmt::format(", and {} {} running on", Label(restless),
                                         Verb(restless, "is", "are")));
    case Verdict::kReported:
      return going + " reported progress." + ReportedSteps(facts);
    case Verdict::kMoving:
      return going + " made progress, and none holds up another." + ReportedSteps(facts) +
             Requests(facts);
    case Verdict::kIdle:
      return "The job is idle: every rank waits for a request, or for a leader that does. " +
             Sentence("we see " +
                      Join(DescribePlaces(facts, facts.everyone - facts.exited), "; ")) +
             Requests(facts);
    case Verdict::kStandstill:
      break;
  }
  return Standstill(facts);
}

std::string DescribeDoubt(const Facts& facts, const Finding& finding) {
  if (finding.doubt == Check::kFresh)
    return facts.live ? "A rank answered too late to tell whether it works: ask again."
                      : "The dumps are not all of one moment.";
  if (finding.doubt == Check::kSeenTwice && facts.watched_seconds > 3)
    return "The picture changes from look to look: ask again.";
  if (finding.doubt == Check::kSeenTwice || finding.limit_seconds == 0)
    return "This has been seen for only a moment: ask again.";
  return fmt::format(
      "This has lasted {}, and counts as a hang after {}{}.", DescribeSeconds(finding.seconds),
      DescribeSeconds(finding.limit_seconds),
      finding.limit_by_history
          ? ", twice a pause that this job has come back from: ask again, or set --hang-after"
      : finding.may_be_at_work ? ", since a rank that is not heard may be at work"
                               : ": ask again, or set --hang-after");
}

}  // namespace

std::string_view NameOf(JobState state) {
  constexpr std::string_view kNames[] = {"healthy", "unknown", "slow", "hung", "failed"};
  return kNames[static_cast<int>(state)];
}

std::string_view NameOf(Kind kind) {
  constexpr std::array kNames = {"mismatch", "exited",      "stopped", "silent", "never_joined",
                                 "absent",   "cycle",       "stalled", "busy",   "straggler",
                                 "slowdown", "heavy_stage", "uneven"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view NameOf(Domain domain) {
  constexpr std::string_view kNames[] = {"unknown",  "code",    "data",     "resources",
                                         "hardware", "network", "scheduler"};
  return kNames[static_cast<int>(domain)];
}

std::string_view NameOf(Action action) {
  constexpr std::string_view kNames[] = {"unknown", "fix", "restart", "replace_host"};
  return kNames[static_cast<int>(action)];
}

std::string_view NameOf(Phase phase) {
  constexpr std::string_view kNames[] = {"input",         "forward",    "backward",   "optimizer",
                                         "communication", "evaluation", "checkpoint", "other"};
  return kNames[static_cast<int>(phase)];
}

std::string DescribeSteps(const Facts& facts, const RankSet& ranks) {
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (const Rank rank : (ranks & (facts.halted | facts.on_time)).ToVector()) {
    least = std::min(least, facts[rank].activity->step);
    most = std::max(most, facts[rank].activity->step);
  }
  return least == most ? fmt::format("step {}", least) : fmt::format("steps {} to {}", least, most);
}

std::vector<std::string> DescribePlaces(const Facts& facts, const RankSet& ranks) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string> lines;
  for (const auto& [line, there] : ByPlace(facts, ranks)) {
    if (line && lines.size() < kMostLines)
      lines.push_back(fmt::format("{} in {}", Label(there), Describe(*line)));
  }
  return lines;
}

Diagnosis InWords(const Snapshot& snapshot, const Verdict& verdict, bool below_stacks) {
  const Naming naming(snapshot.worlds);
  Diagnosis diagnosis{.state = verdict.state,
                      .unanswered = snapshot.looks.back().unanswered,
                      .worlds = snapshot.worlds};
  if (const auto& trends = verdict.facts->trends; !trends.empty() && trends[0].first_rank == 0)
    diagnosis.step = {trends[0].step, trends[0].reported, trends[0].step_seconds};
  if (verdict.findings.empty()) {
    diagnosis.summary = DescribeQuiet(snapshot, verdict);
    return diagnosis;
  }
  const Facts& facts = *verdict.facts;
  const bool in_doubt = verdict.findings.front().doubt.has_value();
  if (in_doubt) diagnosis.summary = DescribeDoubt(facts, verdict.findings.front());
  for (const Finding& finding : verdict.findings) {
    // Another world's death is told once.
    if (!diagnosis.findings.empty() && facts.HasSeveralWorlds() && finding.kind == Kind::kExited &&
        finding.episode && facts.history->episodes[*finding.episode].reported)
      continue;
    if (in_doubt || !finding.doubt)
      diagnosis.findings.push_back(InWords(snapshot, facts, finding, below_stacks));
  }
  return diagnosis;
}

void NarrowTo(std::string_view name, const Facts& facts, Diagnosis& diagnosis) {
  const auto world = std::ranges::find(facts.worlds, name, &World::name);
  const RankSet its = (world == facts.worlds.end() ? facts.worlds.front() : *world).Numbers();
  const size_t others = std::erase_if(diagnosis.findings, [&](const WordedFinding& finding) {
    return !Overlap(its,
                    finding.Implicated() | finding.waiting | finding.followers | finding.there);
  });
  if (others == 0) return;
  diagnosis.state = Overlap(its, facts.moving) || Within(its, facts.awaiting_work)
                        ? JobState::kHealthy
                        : JobState::kUnknown;
  if (diagnosis.findings.empty()) {
    diagnosis.summary =
        fmt::format("No finding involves {}. Without --world there {} {}.", Printable(name),
                    others == 1 ? "is" : "are", Count(others, "finding"));
    return;
  }
  const Finding& worst = *std::ranges::max_element(diagnosis.findings, {}, &Finding::state);
  diagnosis.state = worst.doubt ? JobState::kUnknown : worst.state;
}

RankSet Diagnosis::Implicated() const {
  RankSet ranks;
  for (const Finding& finding : findings) ranks |= finding.Implicated();
  return ranks;
}

}  // namespace hangscope
