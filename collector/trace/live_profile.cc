#include "collector/trace/live_profile.h"

#include "collector/analysis/sources/onlookers.h"
#include "collector/gather/live/observer.h"
#include "schemas/base/error.h"

namespace hangscope {

ProfileReport TakeProfile(LiveJob& job, ProfileQuery query, ClusterProfile& profile,
                          const std::function<void(double, size_t)>& on_progress) {
  query = job.PlanProfile(query);
  size_t received = 0;
  std::vector<Unanswered> unanswered = job.Profile(
      query,
      [&](const RankProfile& one) {
        if (job.IsWhole() && IsOnlooker(one, job.Numbering())) return;
        profile.Add(one, query);
        ++received;
      },
      [&](double fraction) { on_progress(fraction, received); });
  const Worlds worlds = job.Numbering();
  ProfileReport report = Conclude(profile, worlds);
  report.query = query;
  report.whole_job = job.IsWhole() && unanswered.empty();
  // A window cannot tell a hang from a long wait, and only all ranks can tell whose it is.
  if (report.summary.conclusion.stuck && job.IsWhole()) {
    try {
      Monitor monitor({});
      Observer observer(job, monitor);
      observer.LookUntilSettled();
      if (!observer.LastVerdict().findings.empty() && observer.Seen().worlds == worlds)
        report.diagnosis = InWords(observer.Seen(), observer.LastVerdict());
    } catch (const Error&) {
      // The job has just ended, and its profile stands without a verdict.
    }
  }
  report.diagnosis.unanswered = std::move(unanswered);
  return report;
}

ProfileReport Conclude(ClusterProfile& profile, const Worlds& worlds) {
  const ProfileSummary& summary = profile.Analyse(worlds);
  const ProfileConclusion& conclusion = summary.conclusion;
  if (conclusion.verdict.state != JobState::kSlow) return {summary, {.worlds = worlds}};
  Diagnosis diagnosis = InWords(*conclusion.snapshot, conclusion.verdict);
  if (WordedFinding& first = diagnosis.findings.front(); first.kind == Kind::kStraggler)
    first.next_step = "In the trace, arrows lead from it to the ranks that wait.";
  return {summary, std::move(diagnosis)};
}

}  // namespace hangscope
