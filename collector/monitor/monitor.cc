#include "collector/monitor/monitor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schemas/flags/watch_settings.h"

namespace hangscope {
namespace {

// A look costs each rank's agent some milliseconds, so these keep a healthy job's cost small.
constexpr double kRoutineSeconds = 45;
constexpr double kFirstRoutineSeconds = 10;
constexpr double kSecondsPerAllowedLook = 15;
constexpr double kMostAllowance = 20;
// A slow estimate of a look. A verdict in doubt is held back until there has been time for one
// more.
constexpr double kRanksPerSecond = 50'000;
// Enough to see that ranks stay where they are, and to see it again.
constexpr int kQuickLooks = 3;

bool Suspended(const Pulse& pulse) {
  return !pulse.stopped.empty() && pulse.moving.empty() &&
         (pulse.idle - pulse.exited) == pulse.stopped;
}

auto Casualties(const Pulse& pulse) {
  return std::tie(pulse.failed, pulse.exited, pulse.stopped, pulse.unheard);
}

// A Ray cluster serves other jobs too, and a script may run worlds that have nothing in common.
RankSet WhatToEnd(const Facts& facts, const Finding& finding) {
  const RankSet stuck = facts.WorldsOf(finding.Implicated() | finding.waiting);
  const World* world = stuck.empty() ? nullptr : WorldOf(facts.worlds, stuck.First());
  if (world != nullptr && !world->ray_job.empty()) return WholeJobs(facts.worlds, stuck);
  const RankSet apart = facts.Where(
      facts.all_ranks - facts.exited - stuck,
      [](const RankFacts& its) { return its.placed != nullptr && !its.placed->info.is_helper; });
  return apart.empty() ? RankSet() : stuck;
}

}  // namespace

// A gap that our own actions do not account for means that we were stopped or cut off.
void Monitor::Advance(Instant now) {
  const double longest = busy_ ? 30 + pulse_.world_size / 500.0 : 3;
  const double step =
      std::min(Seconds(now - std::exchange(last_event_, now).value_or(now)), longest);
  time_ += step;
  attempt_.allowance = std::min(attempt_.allowance + step / kSecondsPerAllowedLook, kMostAllowance);
}

Actions Monitor::Step(const Event& event, Instant now) {
  Advance(now);
  Actions actions;
  if (const auto* question = std::get_if<Question>(&event)) {
    if (!asked_at_ && (question->fresh || time_ > attended_until_)) asked_at_ = time_;
    attended_until_ = time_ + Seconds(kAttentionSpan);
  } else if (const auto* pulse = std::get_if<Pulse>(&event)) {
    OnPulse(*pulse, actions);
  } else if (const auto* trends = std::get_if<std::span<const Trend>>(&event)) {
    if (attempt_.pace.OnTrends(*trends, actions.notices)) LookBy(time_);
  } else if (const auto* verdict = std::get_if<const Verdict*>(&event)) {
    OnVerdict(**verdict, actions);
  }
  if (actions.look == Actions::kNone && !std::holds_alternative<const Verdict*>(event) &&
      WantsLook()) {
    actions.look = attempt_.wants_samples ? Actions::kSampleAndLook : Actions::kLook;
  }
  if (actions.look != Actions::kNone) last_look_ = time_;
  busy_ = actions.look != Actions::kNone || actions.report || actions.settled ||
          !actions.mentions.empty();
  return actions;
}

void Monitor::Brief(Snapshot& snapshot, Instant now) {
  Advance(now);
  Renumber(snapshot.worlds);
  snapshot.history = {attempt_.episodes.Recall(time_), blind_spots_.OutOfSight(), attempt_.polling};
  snapshot.hang_after_seconds = Unattended() ? HangLimit() : settings_.hang_after;
  snapshot.slow_limit_seconds = settings_.slow_limit;
}

bool Monitor::IsAnotherAttempt(const Pulse& pulse) const {
  if (pulse_.world_size == 0) return false;
  const RankSet living = pulse.moving | (pulse.idle - pulse.exited);
  // Not those of a look, which may be newer than this pulse.
  const RankSet& failed = attempt_.failed;
  return pulse.Succeeds(pulse_) ||
         (!failed.empty() && pulse.failed.empty() && Within(failed, living));
}

void Monitor::Renumber(const Worlds& worlds) {
  if (worlds.empty() || worlds == numbering_) return;
  const Worlds before = std::exchange(numbering_, worlds);
  if (before.empty() || (before.size() == 1 && worlds.size() == 1)) return;
  const auto renumber = [&](RankSet& ranks) { ranks = Renumbered(ranks, before, worlds); };
  Attempt& now = attempt_;
  for (RankSet* ranks :
       {&now.failed, &now.examined, &now.reported_stragglers, &now.polling, &pulse_.moving,
        &pulse_.idle, &pulse_.stopped, &pulse_.exited, &pulse_.failed, &pulse_.unheard})
    renumber(*ranks);
  for (Cohort& cohort : now.cohorts) renumber(cohort.ranks);
  std::erase_if(now.sleep_ends, [&](const auto& one) {
    return Renumbered({one.first}, before, worlds) != RankSet{one.first};
  });
  now.episodes.Renumber(renumber);
  blind_spots_.Renumber(renumber);
}

void Monitor::OnPulse(const Pulse& pulse, Actions& actions) {
  Renumber(pulse.worlds);
  actions.restarted = IsAnotherAttempt(pulse);
  if (actions.restarted) attempt_ = {};
  attempt_.failed |= pulse.failed;
  attempt_.polling = attempt_.polling - pulse.moving;
  std::erase_if(attempt_.sleep_ends,
                [&](const auto& one) { return pulse.moving.Contains(one.first); });
  const bool changed = actions.restarted || Casualties(pulse) != Casualties(pulse_);
  if (changed && time_ <= attended_until_ && !asked_at_) asked_at_ = time_;
  blind_spots_.OnPulse(pulse, time_, actions.notices);
  const double still = time_ - IdleSince(pulse_.idle);
  if (pulse.asked_to_end && std::exchange(attempt_.standing_still, false) && still >= HangLimit())
    actions.notices.push_back({Notice::kEndedInStandstill, {}, still});
  FollowIdleRanks(pulse);
  pulse_ = pulse;
  if (!Unattended()) {
    actions.notices.clear();
  } else if (!Within(pulse.failed, attempt_.examined)) {
    actions.release = attempt_.episodes.IsDying(numbering_, pulse.failed - attempt_.examined) ||
                      attempt_.terminated;
    if (actions.release) attempt_.examined |= pulse.failed;
    if (!actions.release) actions.look = Actions::kExamineFailure;
  }
}

void Monitor::FollowIdleRanks(const Pulse& pulse) {
  Attempt& now = attempt_;
  // A wait counts only from the end of an announced pause.
  const RankSet idle = Suspended(pulse) ? RankSet() : pulse.idle - pulse.pausing - pulse.exited;
  if (Suspended(pulse)) now.episodes.ForgetUnreported();
  RankSet fresh = idle;
  for (Cohort& cohort : now.cohorts) {
    cohort.ranks = cohort.ranks & idle;
    fresh = fresh - cohort.ranks;
  }
  std::erase_if(now.cohorts, [](const Cohort& cohort) { return cohort.ranks.empty(); });
  if (!fresh.empty()) {
    // A rank is called idle after a second without progress.
    now.cohorts.push_back({fresh, time_ - (now.has_moved ? 1 : 0)});
    if (!now.episodes.AnyUnreported() && now.allowance >= kQuickLooks)
      now.quick_looks_left = kQuickLooks;
  }
  if (idle.empty()) now.quick_looks_left = 0;
  if (!pulse.moving.empty()) {
    now.standing_still = now.standstill_noticed = false;
    if (!std::exchange(now.has_moved, true)) now.next_look = time_ + kFirstRoutineSeconds;
  }
  // Ranks that waited have moved, so see what has become of the trouble.
  if (now.episodes.OnMoves(pulse.moving, pulse.moving & pulse_.idle, time_)) {
    now.quick_looks_left = kQuickLooks;
    LookBy(time_);
  }
}

// A rank whose sleep has been renewed polls, until it moves or works.
void Monitor::FollowSleeps(const Verdict& verdict) {
  constexpr size_t kMostFollowed = 64;
  constexpr double kSlackSeconds = 5;
  const Facts& facts = *verdict.facts;
  attempt_.polling = (attempt_.polling - facts.working.yes) | facts.polling;
  for (const Rank rank : verdict.Implicated().FirstFew(kMostFollowed).ToVector()) {
    const double end = last_look_ + facts[rank].work.sleep_seconds;
    if (end == last_look_) {
      if (facts.working.yes.Contains(rank)) attempt_.sleep_ends.erase(rank);
    } else if (end > attempt_.sleep_ends.try_emplace(rank, end).first->second + kSlackSeconds) {
      attempt_.polling.Add(rank);
    }
  }
}

// When the last of them stopped, or now if none has.
double Monitor::IdleSince(const RankSet& ranks) const {
  const std::vector<Cohort>& cohorts = attempt_.cohorts;
  const auto cohort = std::find_if(cohorts.rbegin(), cohorts.rend(),
                                   [&](const Cohort& one) { return Overlap(one.ranks, ranks); });
  return cohort == cohorts.rend() ? time_ : cohort->since;
}

double Monitor::HangLimit() const {
  const double by_history =
      std::min(2 * attempt_.episodes.LongestPause(), settings_.slow_limit.value_or(0));
  return settings_.hang_after.value_or(std::max(kDefaultHangSeconds, by_history));
}

void Monitor::LookBy(double time) {
  attempt_.next_look = std::min(attempt_.next_look.value_or(time), time);
}

bool Monitor::WantsLook() const {
  const bool attended = time_ <= attended_until_;
  if (pulse_.world_size == 0 || time_ < last_look_ + 0.98 || !(attended || Unattended()))
    return false;
  if (asked_at_ || (attended && time_ >= last_look_ + kRoutineSeconds)) return true;
  if (attempt_.terminated || Suspended(pulse_) ||
      (pulse_.moving | (pulse_.idle - pulse_.exited - pulse_.failed)).empty())
    return false;
  if (attempt_.quick_looks_left > 0 || time_ >= attempt_.next_look.value_or(HUGE_VAL)) return true;
  // Ranks may begin to wait long after the first one has stopped.
  const RankSet followed = attempt_.episodes.Ranks();
  const auto oldest = std::ranges::find_if(
      attempt_.cohorts, [&](const Cohort& cohort) { return !Within(cohort.ranks, followed); });
  if (oldest == attempt_.cohorts.end()) return false;
  const double idle = time_ - oldest->since;
  return time_ - last_look_ >= std::clamp(idle / 4, 2.0, kRoutineSeconds) &&
         (attempt_.allowance >= 1 || idle >= HangLimit() / 2);
}

void Monitor::OnVerdict(const Verdict& verdict, Actions& actions) {
  const Facts& facts = *verdict.facts;
  Attempt& now = attempt_;
  Renumber(facts.worlds);
  const RankSet failed = facts.Where(facts.all_ranks, [](const RankFacts& its) {
    return its.placed != nullptr && its.placed->info.Failed();
  });
  actions.release = Unattended() && !Within(failed | pulse_.failed, now.examined);
  now.examined |= failed | pulse_.failed;
  FollowSleeps(verdict);
  if (now.has_moved && !now.episodes.AnyUnreported())
    now.allowance = std::max(now.allowance - 1, 0.0);
  now.quick_looks_left = std::max(now.quick_looks_left - 1, 0);

  const auto began = [&](const Finding& finding) {
    if (!Unattended()) return time_ - finding.seconds;
    // A request may have come long after the last collective.
    if (!now.has_moved || std::holds_alternative<RequestDetail>(finding.detail)) return time_;
    return std::max(IdleSince(finding.Implicated() | finding.waiting), now.last_clear);
  };
  // Looks begin anew when another world comes or goes, and the first says nothing of any wait.
  if (!facts.compared && verdict.findings.empty() && now.episodes.AnyUnreported())
    return LookBy(time_);
  now.episodes.OnVerdict(verdict, time_, began, actions.notices);
  if (now.quick_looks_left == 0 && !now.episodes.AnyUnreported()) now.last_clear = time_;

  now.next_look = time_ + (now.episodes.AnySeemsOver() ? 0 : kRoutineSeconds);
  // Nothing says when a job without records last moved, so a wait counts only while it is sampled.
  const bool unrecorded = !facts.recorded && facts.all_ranks.size() > 1;
  const bool waits = unrecorded && facts.moving.empty() &&
                     std::ranges::all_of(facts.waits.all, &Wait::Unrecorded) &&
                     !(facts.communicating.yes | facts.on_gpu).empty();
  if (unrecorded && !now.has_moved) LookBy(time_ + std::min(HangLimit() / 6, 5.0));
  if (waits && !now.wants_samples) LookBy(time_);
  now.wants_samples = waits || (!facts.recorded && asked_at_);
  for (size_t i = 0; i < verdict.findings.size(); ++i) {
    if (IsBlameless(verdict.findings[i].kind)) {
      if (Unattended() && !actions.report && now.pace.Tell(verdict.findings[i]))
        actions.mentions.push_back(i);
      continue;
    }
    if (Unattended()) Weigh(verdict, i, actions);
    Schedule(verdict.findings[i], now.episodes[i], waits);
  }

  now.standing_still = verdict.findings.empty() && verdict.quiet == Verdict::kStandstill &&
                       !Overlap(facts.working.yes, facts.all_ranks) && !pulse_.asked_to_end;
  const double still = time_ - IdleSince(pulse_.idle);
  if (verdict.findings.empty() && verdict.quiet == Verdict::kStandstill && now.has_moved &&
      still >= settings_.slow_limit.value_or(HUGE_VAL) &&
      !std::exchange(now.standstill_noticed, true))
    actions.notices.push_back({Notice::kStandstill, {}, still});

  // A dying job may not last until another look.
  const bool dying = !facts.failures.empty() && !facts.failures.back().outlived &&
                     verdict.state == JobState::kFailed;
  const bool sure = !verdict.wants_another_look || dying;
  if (time_ > attended_until_ && !asked_at_) return;
  if (!sure && !asked_at_ && !std::ranges::any_of(verdict.findings, [](const Finding& finding) {
        return finding.episode.has_value();
      }))
    asked_at_ = time_;  // Most pauses are over before they are worth showing.
  actions.settled =
      sure || !asked_at_ ||
      last_look_ - *asked_at_ >= settings_.patience + pulse_.world_size / kRanksPerSecond;
  if (actions.settled) asked_at_.reset();
}

void Monitor::Weigh(const Verdict& verdict, size_t index, Actions& actions) {
  const Finding& finding = verdict.findings[index];
  Episodes::Followed& episode = attempt_.episodes[index];
  const bool incident = !finding.doubt && finding.state >= JobState::kHung;
  if (incident && !episode.reported_at) {
    if (!attempt_.episodes.IsOpenAlready(*verdict.facts, finding)) {
      actions.report = true;
    } else if (actions.release && !actions.report &&
               !attempt_.episodes.IsDying(numbering_, finding.Implicated())) {
      actions.notices.push_back({Notice::kFailedSince, attempt_.examined});
    }
    episode.reported_at = time_;
    // After a timeout, the ranks that waited are dying too.
    if (finding.state == JobState::kFailed && actions.release) episode.kind = Kind::kExited;
  }
  if (incident && settings_.terminates && !attempt_.terminated && !episode.ended) {
    if (finding.may_end) {
      const RankSet only = WhatToEnd(*verdict.facts, finding);
      actions.terminate = episode.ended = true;
      attempt_.terminated = only.empty();
      actions.only = only.empty() ? only : actions.only | only;
    }
    const auto proven = [](const Finding& any) { return any.may_end; };
    if (finding.state == JobState::kHung && std::ranges::none_of(verdict.findings, proven) &&
        !std::exchange(episode.told_of_proof, true))
      actions.notices.push_back({Notice::kNoProof});
  }

  bool worth_a_line = !finding.doubt && finding.state == JobState::kSlow;
  // Worlds that take turns wait for each other at every step.
  if (std::holds_alternative<RequestDetail>(finding.detail))
    worth_a_line &= time_ - episode.since >= settings_.slow_limit.value_or(0);
  if (finding.kind == Kind::kStraggler) {
    worth_a_line &= time_ - episode.first_seen >= kFirstRoutineSeconds - 1 &&
                    !Within(finding.Implicated(), attempt_.reported_stragglers);
    if (worth_a_line) attempt_.reported_stragglers |= finding.Implicated();
  }
  worth_a_line |= finding.may_be_at_work && !incident && time_ - episode.since >= HangLimit();
  if (worth_a_line && !std::exchange(episode.noticed, true) && actions.mentions.empty())
    actions.mentions.push_back(index);
}

void Monitor::Schedule(const Finding& finding, const Episodes::Followed& episode, bool sampled) {
  if (finding.kind == Kind::kStraggler) {
    if (!Within(finding.Implicated(), attempt_.reported_stragglers) && attempt_.allowance >= 1)
      LookBy(time_ + kFirstRoutineSeconds);
    return;
  }
  const bool to_be_ended = settings_.terminates && !finding.waits.empty();
  if (episode.reported_at && !to_be_ended) return;
  if (finding.doubt && (finding.limit_seconds == 0 || finding.doubt != Check::kLasted))
    return LookBy(last_look_ + (time_ - episode.first_seen < 10 ? 1 : 5));
  if (sampled && !episode.reported_at && !finding.progressing) return LookBy(time_);
  const double limit = HangLimit();
  const double waited = time_ - episode.since;
  LookBy(time_ + std::max(std::min(limit / 6, 5.0), std::min(waited / 10, 15.0)));
  const double quiet_since = finding.progressing ? episode.since : episode.last_work;
  for (const double due : {quiet_since + limit, episode.since + settings_.slow_limit.value_or(0)}) {
    if (due > time_) LookBy(due);
  }
}

}  // namespace hangscope
