#include "collector/analysis/verdict/decide.h"

#include <algorithm>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"
#include "collector/analysis/verdict/attribution.h"
#include "collector/analysis/verdict/docket.h"

namespace hangscope {
namespace {

// A shorter wait is part of any job's life.
constexpr double kLeastHangSeconds = 3;

bool CanChange(Check check) {
  return check == Check::kFresh || check == Check::kLasted || check == Check::kSeenTwice;
}

class Trial {
 public:
  Trial(const Facts& facts, const Policy& policy, const Case& one)
      : facts_(facts), policy_(policy), case_(one) {
    finding_ = {.kind = claim_.kind,
                .state = one.after_failure ? JobState::kFailed : claim_.state,
                .waiting = one.trail.waiting,
                .followers = claim_.fallen,
                .chain = one.trail.chain,
                .seconds = one.trail.seconds,
                .price = claim_.price,
                .where = claim_.where,
                .branching = claim_.branching,
                .to_compare = claim_.to_compare,
                .waits = one.trail.nearest,
                .detail = claim_.detail,
                .progressing = claim_.state == JobState::kSlow ||
                               (one.trail.nearest.empty() && claim_.kind != Kind::kStopped),
                .may_follow = claim_.may_follow,
                .may_be_at_work = claim_.may_be_at_work};
    if (const auto* late = std::get_if<StragglerDetail>(&claim_.detail)) {
      finding_.waiting = late->peers;
      if (!late->peers.empty()) finding_.chain = {{late->peers, claim_.accused}};
    }
    if (const auto* slowdown = std::get_if<SlowdownDetail>(&claim_.detail))
      finding_.seconds = slowdown->change.seconds;
    Time();
  }

  // Returns nothing if a check ends the claim.
  std::optional<Finding> Hold(Ruling& ruling) {
    bool spared = false;
    bool convicted = true;
    for (const Check check : policy_.table->at(claim_.kind)) {
      const bool waived = IsWaived(check);
      const Truth truth = waived ? Truth::kYes : Answer(check);
      ruling.checks.push_back({check, truth, waived});
      spared |= truth == Truth::kNo;
      convicted &= truth == Truth::kYes;
      if (truth == Truth::kUnknown && CanChange(check) && !finding_.doubt) finding_.doubt = check;
    }
    if (spared) return std::nullopt;
    (convicted ? finding_.culprits : finding_.suspects) = claim_.accused;
    if (!finding_.doubt && !finding_.progressing) finding_.may_end = IsDeadEnd(convicted);
    if (!finding_.doubt) ApplySlowLimit();
    return std::move(finding_);
  }

 private:
  // A dying job gives no further looks, and a timeout shows that its wait has lasted.
  bool IsWaived(Check check) const {
    return policy_.waived.contains(check) ||
           (case_.after_failure &&
            (check == Check::kLasted || check == Check::kSeenTwice || check == Check::kNotWorking));
  }

  Truth Answer(Check check) {
    if (claim_.answers.contains(check)) return claim_.answers.at(check);
    const RankSet& accused = claim_.accused;
    switch (check) {
      case Check::kFresh:
        return YesOrUnknown(!Overlap(accused, facts_.stale));
      case Check::kNeeded:
        return YesOrUnknown(case_.after_failure ||
                            AnyWait([](const Wait& wait) { return !wait.may_need_fewer; }));
      case Check::kWaitsForNobody:
        return YesOrUnknown(Within(accused, facts_.communicating.no));
      case Check::kNotWorking:
        return YesOrUnknown(Within(accused, facts_.working.no));
      case Check::kUnannounced:
        return YesOrNo(claim_.certain || case_.after_failure ||
                       !Overlap(accused | finding_.waiting, facts_.pausing));
      case Check::kLasted:
        return YesOrUnknown(HasLasted());
      case Check::kSeenTwice:
        return YesOrUnknown(episode_ != nullptr && Within(accused, episode_->accused));
      default:
        return Truth::kUnknown;
    }
  }

  bool AnyWait(const auto& test) const {
    return std::ranges::any_of(finding_.waits,
                               [&](size_t wait) { return test(facts_.waits.all[wait]); });
  }

  bool Continues(const Episode& episode) const {
    return (episode.kinds >> static_cast<int>(claim_.kind) & 1) != 0 &&
           (claim_.accused.empty() || episode.accused.empty() ||
            Overlap(claim_.accused, episode.accused)) &&
           (episode.position == 0 || finding_.waits.empty() ||
            AnyWait([&](const Wait& wait) { return wait.position == episode.position; }));
  }

  // The monitor's clock goes before the records', which run on while a job is suspended.
  void Time() {
    if (claim_.kind == Kind::kStopped)
      finding_.seconds = std::max(finding_.seconds, facts_[claim_.accused.First()].still_seconds);
    quiet_seconds_ = finding_.seconds;
    if (facts_.history == nullptr) return;
    const auto found = std::ranges::find_if(facts_.history->episodes,
                                            [&](const Episode& one) { return Continues(one); });
    quiet_seconds_ = 0;
    if (found == facts_.history->episodes.end()) return;
    episode_ = &*found;
    finding_.episode = found - facts_.history->episodes.begin();
    quiet_seconds_ = found->quiet_seconds;
    if (!IsOfPace(claim_.kind) && !(case_.after_failure && claim_.kind != Kind::kExited))
      finding_.seconds = found->seconds;
  }

  bool HasLasted() {
    double watched = facts_.watched_seconds;
    // Where the records hold too short a history, a straggler must last through further looks.
    if (const auto* late = std::get_if<StragglerDetail>(&claim_.detail))
      watched = std::max(late->span_seconds, watched / 2);
    int64_t usual_pause_ns = 0;
    for (const Rank rank : (claim_.accused | finding_.waiting).ToVector()) {
      const RankFacts& its = facts_[rank];
      if (!facts_.moving.Contains(rank)) watched = std::min(watched, its.still_seconds);
      if (its.row != nullptr)
        usual_pause_ns = std::max(usual_pause_ns, its.row->rhythm.usual_pause_ns);
    }
    const double least = policy_.least_watch_seconds;
    if (watched < std::min(least, policy_.hang_after_seconds.value_or(least))) return false;
    if (claim_.certain || claim_.kind == Kind::kStraggler) return true;
    // Work and a stop are not pauses, and reports have allowed for the job's own pace already.
    const bool may_be_pause =
        claim_.kind != Kind::kBusy && claim_.kind != Kind::kStopped &&
        !AnyWait([](const Wait& wait) { return wait.type == Wait::kByReports; });
    const double by_history = may_be_pause ? 2 * static_cast<double>(usual_pause_ns) / 1e9 : 0;
    double& limit = finding_.limit_seconds;
    limit = policy_.hang_after_seconds.value_or(std::max(kLeastHangSeconds, by_history));
    finding_.limit_by_history = !policy_.hang_after_seconds && limit == by_history;
    if (claim_.may_be_at_work) limit = policy_.slow_limit_seconds.value_or(limit);
    return (finding_.progressing ? finding_.seconds : quiet_seconds_) >= limit;
  }

  // Stacks alone do not show whether the waiting ranks move data among themselves.
  bool IsDeadEnd(bool convicted) const {
    const bool by_stacks = AnyWait([&](const Wait& wait) {
      return wait.type == Wait::kByStacks && !Within(wait.waiters, facts_.halted);
    });
    // Whoever is to blame for these three, the job is lost.
    const bool lost = claim_.kind == Kind::kMismatch || claim_.kind == Kind::kCycle ||
                      claim_.kind == Kind::kExited;
    const bool waited = (claim_.certain && claim_.kind != Kind::kExited) ||
                        quiet_seconds_ >= policy_.hang_after_seconds.value_or(kLeastHangSeconds);
    return claim_.dead_end && (convicted || lost) && waited && !by_stacks &&
           !Overlap(finding_.waiting, facts_.pausing);
  }

  // A rank that goes on with other collectives is making progress, however long others wait.
  void ApplySlowLimit() {
    const bool unsure =
        claim_.may_be_idle || (claim_.state == JobState::kUnknown && !claim_.may_be_at_work);
    finding_.overdue = policy_.slow_limit_seconds && !finding_.waits.empty() && !unsure &&
                       finding_.seconds >= *policy_.slow_limit_seconds &&
                       !Overlap(claim_.accused, facts_.moving);
    if (!finding_.overdue) return;
    finding_.state = std::max(finding_.state, JobState::kHung);
    finding_.may_end = true;
  }

  const Facts& facts_;
  const Policy& policy_;
  const Case& case_;
  const Claim& claim_ = case_.claim;
  Finding finding_;
  const Episode* episode_ = nullptr;
  double quiet_seconds_ = 0;
};

bool SomeoneHasJustStopped(const Facts& facts) {
  constexpr double kLongWaitSeconds = 0.5;
  return std::ranges::any_of(facts.ranks, [&](const RankFacts& its) {
    return std::ranges::any_of(facts.EntriesOf(its), [&](const Entry& entry) {
      return !entry.Finished() && entry.entered_ns > its.settled_ns &&
             its.AgeOf(entry.entered_ns) > kLongWaitSeconds;
    });
  });
}

void DecideQuietJob(const Facts& facts, const Policy& policy, Verdict& verdict) {
  const RankSet going = (facts.moving | facts.on_time) & facts.all_ranks;
  const bool early = facts.watched_seconds < kLeastHangSeconds;
  const auto say = [&](Verdict::Quiet quiet, bool healthy, bool another_look) {
    verdict.quiet = quiet;
    verdict.state = healthy ? JobState::kHealthy : JobState::kUnknown;
    verdict.wants_another_look = another_look;
  };
  if (facts.log != nullptr && !facts.recorded) {
    say(Verdict::kInLogs, false, false);
  } else if (!facts.live) {
    const RankSet dumped =
        facts.Where(facts.all_ranks, [](const RankFacts& its) { return its.row; });
    say(Verdict::kInDumps,
        dumped == facts.all_ranks && facts.stale.empty() && !facts.summary->groups.empty(), false);
  } else if (!facts.compared) {
    say(Verdict::kOneLook, false, true);
  } else if (!facts.stopped.empty()) {
    say(Verdict::kSuspended, false, false);
  } else if (!facts.pausing.empty()) {
    say(Verdict::kPaused, true, false);
  } else if (going.empty() && Within(facts.all_ranks - facts.exited, facts.awaiting_work) &&
             !facts.awaiting_work.empty()) {
    const auto asks = [](const Wait& wait) {
      return wait.type == Wait::kRequest && wait.need == Wait::kAsked;
    };
    say(Verdict::kIdle, std::ranges::none_of(facts.waits.all, asks), early);
  } else if (!facts.recorded && going.empty()) {
    say(Verdict::kNoRecords, false, facts.watched_seconds < policy.least_watch_seconds);
  } else if (!facts.recorded) {
    say(Verdict::kReported, going == facts.all_ranks, going != facts.all_ranks && early);
  } else if (!going.empty()) {
    say(Verdict::kMoving, true, early && SomeoneHasJustStopped(facts));
  } else {
    say(Verdict::kStandstill, false, early);
  }
}

}  // namespace

uint32_t KindsLike(Kind kind) {
  const auto bit = [](Kind one) { return 1U << static_cast<int>(one); };
  const uint32_t apart = bit(Kind::kMismatch) | bit(Kind::kExited) | ~(bit(Kind::kStraggler) - 1);
  return (bit(kind) & apart) != 0 ? bit(kind) : ~apart;
}

Verdict Decide(std::shared_ptr<const Facts> facts, const WaitGraph& graph,
               std::vector<Claim> claims, const Policy& policy) {
  Verdict verdict{.facts = facts};
  for (const Case& one : MakeDocket(*facts, graph, std::move(claims))) {
    Ruling& ruling = verdict.rulings.emplace_back(
        Ruling{.kind = one.claim.kind, .accused = one.claim.accused, .yields_to = one.yields_to});
    if (one.yields_to) continue;
    if (auto finding = Trial(*facts, policy, one).Hold(ruling)) {
      verdict.findings.push_back(std::move(*finding));
    } else {
      verdict.excused |= one.trail.waiting - facts->pausing;
    }
  }
  if (verdict.findings.empty()) {
    DecideQuietJob(*facts, policy, verdict);
    return verdict;
  }

  const auto is_old = [&](const Finding& finding) {
    return finding.episode && facts->history->episodes[*finding.episode].reported;
  };
  std::ranges::stable_sort(verdict.findings, {}, [&](const Finding& finding) {
    const bool blameless = IsBlameless(finding.kind);
    return std::tuple(finding.doubt.has_value(), blameless, is_old(finding),
                      finding.culprits.empty(), blameless ? -finding.price : 0, finding.kind,
                      finding.Implicated().size());
  });
  RankSet implicated;
  for (const Finding& finding : verdict.findings) {
    if (!finding.doubt) implicated |= finding.Implicated();
  }
  const bool has_news = !is_old(verdict.findings.front());
  for (Finding& finding : verdict.findings) {
    finding.followers = finding.followers - implicated;
    finding.attribution = Attribute(*facts, finding);
    verdict.wants_another_look |= finding.doubt && facts->live;
    if (!finding.doubt && !(has_news && is_old(finding)))
      verdict.state = std::max(verdict.state, finding.state);
  }
  return verdict;
}

Verdict Judge(const Snapshot& snapshot, const Policy& policy) {
  std::shared_ptr<const Facts> facts = ReadFacts(snapshot);
  const WaitGraph graph(*facts);
  std::vector<Claim> claims;
  for (Rule* rule : kRules) std::ranges::move(rule(*facts, graph), std::back_inserter(claims));
  return Decide(facts, graph, std::move(claims), policy);
}

Verdict Judge(const Snapshot& snapshot) {
  return Judge(snapshot, PolicyOf(snapshot));
}

Stack NamedLines(const Facts& facts, const Finding& finding) {
  std::vector<std::optional<Frame>> lines = {finding.where};
  if (finding.branching)
    lines.insert(lines.end(), {finding.branching->odd.line, finding.branching->usual.line});
  const RankSet accused = finding.Implicated();
  if (const CloseUp* close_up = accused.empty() ? nullptr : facts.CloseUpOf(accused.First())) {
    for (const AwaitedThread& other : close_up->waits_on) lines.push_back(other.line);
  }
  Stack named;
  for (const auto& line : lines) {
    if (line && !line->Native()) named.push_back(*line);
  }
  return named;
}

RankSet Verdict::Implicated() const {
  RankSet ranks;
  for (const Finding& finding : findings) ranks |= finding.Implicated();
  return ranks;
}

RankSet Verdict::Culprits() const {
  RankSet ranks;
  for (const Finding& finding : findings) ranks |= finding.culprits;
  return ranks;
}

}  // namespace hangscope
