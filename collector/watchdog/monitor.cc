#include "collector/watchdog/monitor.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/phrases.h"

namespace hangscope {
namespace {

// A look costs each rank about 25 ms of a spare thread, so these keep a healthy job's cost small.
constexpr double kRoutineSeconds = 45;
constexpr double kFirstRoutineSeconds = 10;
constexpr double kSecondsPerAllowedLook = 15;
constexpr double kMostAllowance = 20;
// Enough to see that ranks stay where they are, and to see it again.
constexpr int kQuickLooks = 3;

bool Suspended(const Pulse& pulse) {
  return !pulse.stopped.empty() && pulse.moving.empty() &&
         (pulse.idle - pulse.exited) == pulse.stopped;
}

}  // namespace

// A longer gap means that we were stopped or cut off, and saw nothing.
void Monitor::Advance(Instant now) {
  constexpr double kLongestStep = 3;
  const double step =
      std::min(Seconds(now - std::exchange(last_event_, now).value_or(now)), kLongestStep);
  time_ += step;
  allowance_ = std::min(allowance_ + step / kSecondsPerAllowedLook, kMostAllowance);
}

bool Monitor::IsAnotherAttempt(const Pulse& pulse) const {
  if (!pulse_ || pulse_->world_size == 0) return false;
  const RankSet living = pulse.moving | (pulse.idle - pulse.exited);
  return pulse.attempt > pulse_->attempt ||
         (pulse.world_size > 0 && pulse.world != pulse_->world) ||
         (failed_ && pulse.failed.empty() && (pulse_->failed - living).empty());
}

bool Monitor::OnPulse(const Pulse& pulse, Instant now) {
  Advance(now);
  FollowIdleRanks(pulse);
  FollowUnheardRanks(pulse);
  const RankSet failed_before = pulse_ ? pulse_->failed : RankSet();
  pulse_ = pulse;
  // A restarted broker forgets ranks whose agent has left.
  pulse_->failed |= failed_before;
  if (pulse.failed.empty() || pulse.asked_to_end || std::exchange(failed_, true)) return false;
  if (incident_open_)
    remarks_.push_back(
        fmt::format("{} now failed, after the incident above",
                    pulse.failed.Label() + std::string(Verb(pulse.failed, " has", " have"))));
  return !incident_open_;
}

void Monitor::FollowIdleRanks(const Pulse& pulse) {
  // A wait counts only from the end of an announced pause.
  const RankSet idle = Suspended(pulse) ? RankSet() : pulse.idle - pulse.pausing;
  if (Suspended(pulse) && !incident_open_) trouble_.reset();
  RankSet fresh = idle;
  for (Cohort& cohort : cohorts_) {
    cohort.ranks = cohort.ranks & idle;
    fresh = fresh - cohort.ranks;
  }
  std::erase_if(cohorts_, [](const Cohort& cohort) { return cohort.ranks.empty(); });
  if (!fresh.empty()) {
    // A rank is called idle after a second without progress.
    cohorts_.push_back({fresh, time_ - (has_moved_ ? 1 : 0)});
    if (!trouble_ && allowance_ >= kQuickLooks) quick_looks_left_ = kQuickLooks;
  }
  if (idle.empty()) quick_looks_left_ = 0;
  if (!pulse.moving.empty() && !std::exchange(has_moved_, true))
    next_look_ = time_ + kFirstRoutineSeconds;
  // Ranks that waited have moved, so see what has become of the trouble.
  if (trouble_ && pulse_ && !(trouble_->waiting & pulse.moving & pulse_->idle).empty()) {
    quick_looks_left_ = kQuickLooks;
    LearnPause();
    if (!incident_open_) trouble_->since = trouble_->last_work = time_;
  }
}

void Monitor::FollowUnheardRanks(const Pulse& pulse) {
  // Longer than a restart of an agent or the broker takes.
  constexpr double kPatience = 5;
  if (pulse.unheard.empty()) {
    if (std::exchange(blind_, false)) remarks_.emplace_back("every rank is heard again");
    unheard_since_.reset();
  } else if (!unheard_since_) {
    unheard_since_ = time_;
  } else if (time_ - *unheard_since_ >= kPatience && !pulse.moving.empty() &&
             !std::exchange(blind_, true)) {
    remarks_.push_back(fmt::format(
        "lost sight of {}, while the others make progress: check the agent and the network there",
        pulse.unheard.Label()));
  }
}

// When the last of them stopped, or now if none has.
double Monitor::IdleSince(const RankSet& ranks) const {
  const auto cohort = std::find_if(cohorts_.rbegin(), cohorts_.rend(),
                                   [&](const Cohort& one) { return !(one.ranks & ranks).empty(); });
  return cohort == cohorts_.rend() ? time_ : cohort->since;
}

// Work never counts towards a hang, so only the quiet part of a pause says what is usual.
void Monitor::LearnPause() {
  longest_pause_ = std::max(longest_pause_, trouble_->quiet_until - trouble_->last_work);
}

double Monitor::HangLimit() const {
  return hang_after_.value_or(
      std::max(kDefaultHangSeconds, std::min(2 * longest_pause_, slow_limit_)));
}

bool Monitor::WantsLook(Instant now) {
  Advance(now);
  if (!pulse_ || pulse_->asked_to_end || failed_ || Suspended(*pulse_) || time_ < last_look_ + 0.98)
    return false;
  if ((pulse_->moving | (pulse_->idle - pulse_->exited)).empty()) return false;
  if (quick_looks_left_ > 0 || (next_look_ && time_ >= *next_look_)) return true;
  if (trouble_ || cohorts_.empty()) return false;
  // Ranks may begin to wait long after the first one has stopped.
  const double idle = time_ - cohorts_.front().since;
  return time_ - last_look_ >= std::clamp(idle / 4, 2.0, kRoutineSeconds) &&
         (allowance_ >= 1 || idle >= HangLimit() / 2);
}

Monitor::Ruling Monitor::OnLook(const Diagnosis& diagnosis, Instant now) {
  last_look_ = time_;
  Advance(now);
  if (has_moved_ && !trouble_) allowance_ = std::max(allowance_ - 1, 0.0);
  quick_looks_left_ = std::max(quick_looks_left_ - 1, 0);
  next_look_ = time_ + kRoutineSeconds;

  // A mismatch stays in the records after it has been reported.
  const auto is_news = [&](const Finding& finding) {
    return finding.kind != Kind::kMismatch || !(finding.Implicated() - reported_mismatch_).empty();
  };
  auto finding = std::ranges::find_if(diagnosis.findings, is_news);
  if (finding == diagnosis.findings.end())
    finding = std::ranges::find(diagnosis.findings, true, &Finding::stuck);
  if (finding == diagnosis.findings.end() || finding->kind == Kind::kStraggler) {
    OnNothingWrong(diagnosis);
    if (finding != diagnosis.findings.end()) return OnStraggler(*finding);
    last_straggler_ = {};
    return Ruling::kNothing;
  }
  seems_recovered_ = false;
  if (incident_open_) return Ruling::kNothing;

  const RankSet implicated = diagnosis.Implicated();
  // Ranks answer moments apart, which can fake a fault once but not twice running.
  const bool repeated = trouble_ && (implicated - trouble_->implicated).empty();
  if (!trouble_) {
    const double since = std::max(IdleSince(implicated | finding->waiting), last_clear_);
    trouble_ = {.since = since, .last_work = since};
  }
  // Work, or a wait for other ranks than before, shows that the job was not hung until now.
  if (finding->kind == Kind::kBusy || (!repeated && !trouble_->waiting.empty()))
    trouble_->last_work = time_;
  trouble_->implicated = implicated;
  trouble_->waiting = finding->waiting | implicated;
  if (repeated && finding->state != JobState::kUnknown)
    return OnTrouble(*finding, is_news(*finding) ? finding->state : JobState::kHung);
  next_look_ = last_look_ + (Waited() < 10 || !repeated ? 1 : 5);
  // Nothing is waiting for the verdict on a job that runs on, and its stacks will not show the
  // line.
  return finding->kind == Kind::kMismatch && cohorts_.empty() ? Ruling::kFetchCallSites
                                                              : Ruling::kNothing;
}

void Monitor::OnNothingWrong(const Diagnosis& diagnosis) {
  if (quick_looks_left_ == 0) last_clear_ = time_;
  if (incident_open_) {
    // Findings also vanish when ranks go unheard, or the job is suspended.
    if (diagnosis.state == JobState::kUnknown) return;
    // Records that come back with a restarted agent look like progress, once.
    if (!std::exchange(seems_recovered_, true)) {
      next_look_ = time_ + 1;
      return;
    }
    remarks_.push_back(fmt::format("the job has recovered, after {}", DescribeSeconds(Waited())));
    incident_open_ = overdue_ = false;
  }
  if (trouble_) LearnPause();
  trouble_.reset();

  const bool standstill = has_moved_ && pulse_->moving.empty() && pulse_->pausing.empty() &&
                          !cohorts_.empty() && time_ - cohorts_.back().since >= slow_limit_;
  if (!std::exchange(standstill_noticed_, standstill) && standstill) {
    remarks_.push_back(
        fmt::format("no collective for {}, and no rank is seen waiting for another: `collector "
                    "request stacks` shows where they are",
                    DescribeSeconds(time_ - cohorts_.back().since)));
  }
}

Monitor::Ruling Monitor::OnStraggler(const Finding& finding) {
  const RankSet lasting = finding.culprits & std::exchange(last_straggler_, finding.culprits);
  if ((finding.culprits - reported_stragglers_).empty()) return Ruling::kNothing;
  if (lasting != finding.culprits) {
    if (!finding.culprits.empty() && allowance_ >= 1) next_look_ = time_ + kFirstRoutineSeconds;
    return Ruling::kNothing;
  }
  reported_stragglers_ |= lasting;
  return Ruling::kNotice;
}

Monitor::Ruling Monitor::OnTrouble(const Finding& finding, JobState state) {
  Trouble& trouble = *trouble_;
  const bool new_mismatch =
      finding.kind == Kind::kMismatch && !(finding.Implicated() - reported_mismatch_).empty();
  if (new_mismatch) reported_mismatch_ |= finding.Implicated();
  // A host that was lost while the job went on may be writing a checkpoint.
  // A rank that no process holds may be slow to start, or at work in another world.
  const bool unheld = !(finding.Implicated() - pulse_->Known()).empty();
  const double limit =
      unheld || (blind_ && finding.kind == Kind::kSilent) ? slow_limit_ : HangLimit();
  // Start-up says nothing of the pauses to come.
  trouble.quiet_until = finding.kind == Kind::kNeverJoined ? 0 : time_;
  // A rank that goes on with other collectives is making progress, however long others wait.
  overdue_ = state == JobState::kSlow && Waited() >= slow_limit_ &&
             (finding.Implicated() & pulse_->moving).empty();

  if (new_mismatch || finding.certain || overdue_ || time_ - trouble.last_work >= limit) {
    incident_open_ = finding.kind != Kind::kMismatch || finding.stuck;
    return Ruling::kIncident;
  }
  const double pause = std::max(std::min(limit / 6, 5.0), std::min(Waited() / 10, 15.0));
  next_look_ = std::min(time_ + pause, trouble.last_work + limit);
  if (state == JobState::kSlow && !overdue_ && Waited() < slow_limit_)
    next_look_ = std::min(*next_look_, trouble.since + slow_limit_);
  const bool worth_a_notice = (state == JobState::kSlow || unheld) && Waited() >= HangLimit();
  return worth_a_notice && !std::exchange(trouble.noticed, true) ? Ruling::kNotice
                                                                 : Ruling::kNothing;
}

std::vector<std::string> Monitor::TakeRemarks() {
  return std::exchange(remarks_, {});
}

}  // namespace hangscope
