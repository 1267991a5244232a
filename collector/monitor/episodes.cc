#include "collector/monitor/episodes.h"

#include <algorithm>

namespace hangscope {
namespace {

// These hold ranks up, and are over when those move. The others stay in the evidence.
bool IsOfAWait(Kind kind) {
  return KindsLike(kind) == KindsLike(Kind::kAbsent);
}

}  // namespace

std::vector<Episode> Episodes::Recall(double time) const {
  std::vector<Episode> episodes;
  episodes.reserve(followed_.size());
  for (const Followed& one : followed_) {
    // Without records, the next hang may have the same position.
    const bool over = one.gone || (one.moved && one.looks_without > 0);
    episodes.push_back({over ? 0 : KindsLike(one.kind), one.position, one.accused, time - one.since,
                        time - one.last_work, one.reported_at.has_value()});
  }
  return episodes;
}

bool Episodes::OnMoves(const RankSet& moving, const RankSet& resumed, double time) {
  // Errors and timeouts retire operations too.
  constexpr double kAftermathSeconds = 2;
  bool bears = false;
  for (Followed& one : followed_) {
    if (one.reported_at && one.kind == Kind::kExited)
      one.moved |= !moving.empty() && time > *one.reported_at + kAftermathSeconds;
    if (!Overlap(one.ranks, resumed)) continue;
    bears = true;
    if (one.reported_at && IsOfAWait(one.kind)) {
      one.moved = true;
    } else {
      LearnPause(one);
      one.since = one.last_work = time;
    }
  }
  return bears;
}

// Work never counts towards a hang, so only the quiet part of a pause says what is usual. Start-up
// says nothing of the pauses to come.
void Episodes::LearnPause(const Followed& over) {
  if (IsOfAWait(over.kind) && over.kind != Kind::kNeverJoined)
    longest_pause_ = std::max(longest_pause_, over.quiet_until - over.last_work);
}

void Episodes::OnVerdict(const Verdict& verdict, double time,
                         const std::function<double(const Finding&)>& began,
                         std::vector<Notice>& notices) {
  const Facts& facts = *verdict.facts;
  const RankSet followed_before = Ranks();
  std::vector<Followed> next;
  std::vector<bool> continued(followed_.size());
  RankSet troubled;
  for (const Finding& finding : verdict.findings) {
    const RankSet accused = finding.Implicated();
    const RankSet ranks = accused | finding.waiting;
    Followed& one = next.emplace_back(finding.episode ? followed_[*finding.episode] : Followed());
    if (finding.episode) {
      continued[*finding.episode] = true;
    } else {
      one.first_seen = time;
      one.since = one.last_work = began(finding);
    }
    // Work, or a wait for other ranks than before, shows that the job was not hung until now.
    if (finding.progressing ||
        (finding.episode ? !Within(accused, one.accused) : Overlap(ranks, followed_before)))
      one.last_work = time;
    if (finding.waits.empty() && !IsOfAWait(finding.kind)) one.since = time;
    if (one.position == 0 && !finding.waits.empty() && IsOfAWait(finding.kind))
      one.position = facts.waits.all[finding.waits.front()].position;
    one.kind = finding.kind;
    one.accused = accused;
    one.ranks = ranks;
    one.quiet_until = time;
    one.looks_without = 0;
    // Records that come back with a restarted agent look like progress, but it is the same wait.
    if (IsOfAWait(finding.kind)) one.moved = false;
    if (IsOfAWait(finding.kind)) troubled |= ranks;
  }

  for (size_t i = 0; i < followed_.size(); ++i) {
    Followed& one = followed_[i];
    if (continued[i] || one.gone) continue;
    if (!one.reported_at) {
      LearnPause(one);
      continue;
    }
    // Findings also vanish when ranks go unheard, answer late or are suspended.
    one.moved |= !facts.recorded && !Overlap(one.ranks, troubled) &&
                 Within(one.ranks, facts.working.yes | facts.working.no | facts.spinning) &&
                 !Overlap(one.ranks, facts.exited | facts.stopped | facts.stale) &&
                 Overlap(one.ranks, facts.working.yes);
    const bool dead = Overlap(one.ranks, facts.exited) && facts.moving.empty();
    one.looks_without = one.moved && !dead ? one.looks_without + 1 : 0;
    if (one.looks_without < 2) {
      next.push_back(std::move(one));
    } else if (IsOfAWait(one.kind)) {
      LearnPause(one);
      notices.push_back({Notice::kRecovered, one.accused, one.quiet_until - one.since});
    }
  }
  followed_ = std::move(next);
}

void Episodes::ForgetUnreported() {
  std::erase_if(followed_, [](const Followed& one) { return !one.reported_at; });
}

void Episodes::Renumber(const std::function<void(RankSet&)>& renumber) {
  for (Followed& one : followed_) {
    const bool had_ranks = !one.ranks.empty();
    renumber(one.accused);
    renumber(one.ranks);
    one.gone |= had_ranks && one.ranks.empty();
  }
}

bool Episodes::IsOpenAlready(const Facts& facts, const Finding& finding) const {
  const RankSet ranks = finding.Implicated() | finding.waiting;
  return IsDying(facts.worlds, ranks) || std::ranges::any_of(followed_, [&](const Followed& open) {
           if (!open.reported_at || open.last_work == open.quiet_until) return false;
           const bool same_wait = std::ranges::any_of(finding.waits, [&](size_t wait) {
             return facts.waits.all[wait].position == open.position;
           });
           const bool timed_out = finding.state == JobState::kFailed && finding.may_follow;
           return (same_wait && Overlap(facts.WorldsOf(ranks), open.ranks)) ||
                  (Overlap(ranks, open.ranks) && (!open.moved || timed_out));
         });
}

bool Episodes::IsDying(const Worlds& worlds, const RankSet& ranks) const {
  return std::ranges::any_of(followed_, [&](const Followed& one) {
    return one.kind == Kind::kExited && one.reported_at && !one.moved && !one.gone &&
           (worlds.size() < 2 || Overlap(WholeJobs(worlds, ranks), one.ranks));
  });
}

RankSet Episodes::Ranks() const {
  RankSet ranks;
  for (const Followed& one : followed_) {
    if (IsOfAWait(one.kind) && !one.moved) ranks |= one.ranks;
  }
  return ranks;
}

bool Episodes::AnySeemsOver() const {
  return std::ranges::count(followed_, 1, &Followed::looks_without) > 0;
}

bool Episodes::AnyUnreported() const {
  return std::ranges::any_of(
      followed_, [](const Followed& one) { return !one.reported_at && !IsBlameless(one.kind); });
}

}  // namespace hangscope
