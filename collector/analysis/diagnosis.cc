#include "collector/analysis/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/blockage.h"
#include "collector/analysis/close_up.h"
#include "collector/analysis/device_trouble.h"
#include "collector/analysis/first_failure.h"
#include "collector/analysis/mismatch.h"
#include "collector/analysis/phrases.h"
#include "collector/analysis/reported_progress.h"
#include "collector/analysis/stack_verdict.h"
#include "collector/analysis/straggler.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// A shorter wait is part of any job's life.
constexpr double kLeastHangSeconds = 3;
// How long we must have watched for ourselves, since a rank's work shows only between looks.
constexpr double kLeastWatchSeconds = 1.9;

bool AnyoneMoves(const Evidence& evidence, const RankSet& ranks) {
  return !evidence.Where(ranks, [](const RankEvidence& its) { return its.moving; }).empty();
}

// Why a live job's finding may yet pass by itself, or nothing. One that is `by_reports` has allowed
// for the job's own pace already.
std::optional<std::string> Doubt(const Evidence& evidence, const Finding& finding,
                                 bool by_reports) {
  const Snapshot& snapshot = evidence.Source();
  if (finding.kind == Kind::kMismatch || finding.kind == Kind::kExited) return std::nullopt;
  if (!evidence.Where(finding.Implicated(), [](const RankEvidence& its) { return its.blurred; })
           .empty())
    return "A rank answered too late to tell whether it works: ask again.";
  double watched = evidence.LastLook().seconds;
  // Where the records hold too short a history, a straggler must last through further looks.
  if (finding.kind == Kind::kStraggler) watched = std::max(finding.watched_seconds, watched / 2);
  double usual_pause = 0;
  for (const Rank rank : (finding.Implicated() | finding.waiting).ToVector()) {
    const RankEvidence& its = evidence[rank];
    if (!its.moving) watched = std::min(watched, its.still_seconds);
    if (its.records != nullptr)
      usual_pause = std::max(usual_pause, static_cast<double>(its.records->usual_pause_ns) / 1e9);
  }
  if (watched <
      std::min(kLeastWatchSeconds, snapshot.hang_after_seconds.value_or(kLeastWatchSeconds))) {
    return "This has been seen for only a moment: ask again.";
  }
  if (finding.kind == Kind::kStopped || finding.kind == Kind::kStraggler || snapshot.waited_seconds)
    return std::nullopt;
  // Calling a job slow needs no such care as calling it hung.
  const double by_history = finding.kind == Kind::kBusy || by_reports ? 0 : 2 * usual_pause;
  const double needed =
      snapshot.hang_after_seconds.value_or(std::max(kLeastHangSeconds, by_history));
  if (finding.seconds >= needed) return std::nullopt;
  return fmt::format(
      "This has lasted {}, and counts as a hang after {}{}: ask again, or set --hang-after.",
      DescribeSeconds(finding.seconds), DescribeSeconds(needed),
      needed == by_history ? ", twice a pause that this job has come back from" : "");
}

bool SomeoneHasJustStopped(const Evidence& evidence) {
  constexpr double kLongWaitSeconds = 0.5;
  return !evidence
              .Where([](const RankEvidence& its) {
                return its.records != nullptr &&
                       std::ranges::any_of(
                           its.records->records, [&](const CollectiveRecord& record) {
                             return !record.Finished() && record.entered_ns > its.settled_ns &&
                                    its.AgeOf(record) > kLongWaitSeconds;
                           });
              })
              .empty();
}

void JudgeQuietJob(const Evidence& evidence, Diagnosis& diagnosis) {
  const Look& look = evidence.LastLook();
  const RankSet moving = evidence.Where([](const RankEvidence& its) { return its.moving; }) |
                         ReportingOnTime(evidence);
  if (!evidence.Source().live) {
    diagnosis.summary =
        "No rank waits for another in these dumps. If the job was hung, the cause lies outside the "
        "recorded collectives: `hangscope diagnose` on the live job sees the stacks.";
  } else if (evidence.StacksOnly() && moving.empty()) {
    const RankSet restless = look.sampled - look.parked;
    diagnosis.summary = fmt::format(
        "No rank is seen stuck in communication{}. Without records of the collectives, from a job "
        "that has joined a group under `hangscope`, that is all we can tell.",
        restless.empty()
            ? ""
            : fmt::format(", and {} {} running on", restless.Label(), Verb(restless, "is", "are")));
    diagnosis.wants_another_look = look.seconds < kLeastWatchSeconds;
  } else if (evidence.StacksOnly()) {
    const bool all = moving.size() == static_cast<size_t>(evidence.WorldSize());
    diagnosis.state = all ? JobState::kHealthy : JobState::kUnknown;
    diagnosis.summary =
        fmt::format("{} of {} reported progress.{}", moving.size(),
                    Count(evidence.WorldSize(), "rank"), DescribeReportedSteps(evidence));
    diagnosis.wants_another_look = !all && look.seconds < kLeastHangSeconds;
  } else if (!moving.empty()) {
    diagnosis.state = JobState::kHealthy;
    diagnosis.summary =
        fmt::format("{} of {} made progress, and none holds up another.{}", moving.size(),
                    Count(evidence.WorldSize(), "rank"), DescribeReportedSteps(evidence));
    diagnosis.wants_another_look =
        look.seconds < kLeastHangSeconds && SomeoneHasJustStopped(evidence);
  } else {
    const RankSet working =
        evidence.Where([](const RankEvidence& its) { return !its.work.empty(); });
    diagnosis.summary = fmt::format(
        "No collective began or ended in {}, and no rank is seen waiting for another. {} "
        "`hangscope request stacks` shows where they are.",
        DescribeSeconds(look.seconds),
        working.empty()
            ? "No rank is visibly working."
            : Sentence(fmt::format("{} {} working", working.Label(), Verb(working, "is", "are"))));
    diagnosis.wants_another_look = look.seconds < kLeastHangSeconds;
  }
}

// Makes the state unknown, and every culprit a mere suspect.
void WithholdBlame(Diagnosis& diagnosis, std::string why) {
  diagnosis.state = JobState::kUnknown;
  diagnosis.summary = std::move(why);
  for (Finding& finding : diagnosis.findings) {
    finding.suspects |= std::exchange(finding.culprits, {});
    finding.state = JobState::kUnknown;
  }
}

void ApplyWatchdogsTiming(const Snapshot& snapshot, Finding& finding) {
  if (!snapshot.waited_seconds) return;
  if (finding.kind != Kind::kStraggler) finding.seconds = *snapshot.waited_seconds;
  if (finding.kind != Kind::kBusy || !snapshot.overdue) return;
  finding.state = JobState::kHung;
  finding.evidence.emplace_back(
      "it has worked for longer than --slow-limit, so this may be an endless loop");
}

}  // namespace

std::string_view NameOf(JobState state) {
  constexpr std::string_view kNames[] = {"healthy", "unknown", "slow", "hung", "failed"};
  return kNames[static_cast<int>(state)];
}

std::string_view NameOf(Kind kind) {
  constexpr std::string_view kNames[] = {"mismatch", "exited", "stopped", "silent", "never_joined",
                                         "absent",   "cycle",  "stalled", "busy",   "straggler"};
  return kNames[static_cast<int>(kind)];
}

Diagnosis Diagnose(const Snapshot& snapshot) {
  const Evidence evidence(snapshot);
  const RankSet world = RankSet::FirstN(snapshot.world_size);
  Diagnosis diagnosis{.unanswered = evidence.LastLook().unanswered};
  diagnosis.findings = JudgeFailure(evidence);
  for (Finding& finding : diagnosis.findings) AddDeviceTrouble(snapshot.devices, finding);
  if (!diagnosis.findings.empty()) {
    diagnosis.state = JobState::kFailed;
    return diagnosis;
  }
  if (snapshot.live && snapshot.looks.size() < 2) {
    diagnosis.summary = "One look cannot tell stuck from moving.";
    diagnosis.wants_another_look = true;
    return diagnosis;
  }
  const RankSet stopped = evidence.Where([](const RankEvidence& its) { return its.stopped; });
  if (stopped.size() > 1 && stopped == world - evidence.LastLook().unheard) {
    diagnosis.summary =
        "Every rank is stopped: the whole job is suspended. Resume it, and ask again.";
    return diagnosis;
  }

  std::vector<Finding> findings =
      evidence.StacksOnly() ? JudgeByStacks(evidence) : FindMismatches(evidence);
  if (findings.empty() || !evidence.StacksOnly())
    std::ranges::move(FindBlockages(evidence, findings), std::back_inserter(findings));
  bool by_reports = findings.empty();
  if (by_reports) findings = JudgeReportedProgress(evidence);
  by_reports = by_reports && !findings.empty();
  if (findings.empty() && AnyoneMoves(evidence, world)) findings = FindStragglers(evidence);
  if (const auto pause = ExcusePauses(evidence, findings)) {
    diagnosis.state = JobState::kHealthy;
    diagnosis.summary = *pause;
    return diagnosis;
  }
  if (findings.empty()) {
    JudgeQuietJob(evidence, diagnosis);
    return diagnosis;
  }

  const bool deaths = !evidence.Where([](const RankEvidence& its) { return its.exited; }).empty();
  std::optional<std::string> doubt;
  std::vector<Finding> doubted;
  for (Finding& finding : findings) {
    AddCloseUp(snapshot.close_ups, finding);
    AddDeviceTrouble(snapshot.devices, finding);
    ApplyWatchdogsTiming(snapshot, finding);
    if (finding.kind == Kind::kMismatch && finding.stuck && !deaths)
      finding.state = JobState::kHung;
    const auto its_doubt = snapshot.live ? Doubt(evidence, finding, by_reports) : std::nullopt;
    if (its_doubt) doubt = its_doubt;
    (its_doubt ? doubted : diagnosis.findings).push_back(std::move(finding));
  }
  diagnosis.wants_another_look = doubt.has_value();
  if (diagnosis.findings.empty() && doubt) {
    diagnosis.findings = std::move(doubted);
    WithholdBlame(diagnosis, *doubt);
    return diagnosis;
  }
  std::ranges::stable_sort(diagnosis.findings, {}, [](const Finding& finding) {
    return std::tuple(finding.culprits.empty(), finding.kind, finding.Implicated().size());
  });
  diagnosis.state = std::ranges::max(diagnosis.findings, {}, &Finding::state).state;
  if (snapshot.unsteady)
    WithholdBlame(diagnosis, "The picture changes from look to look: ask again.");
  return diagnosis;
}

RankSet Diagnosis::Implicated() const {
  RankSet ranks;
  for (const Finding& finding : findings) ranks |= finding.Implicated();
  return ranks;
}

}  // namespace hangscope
