#include "collector/analysis/reported_progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

bool Present(const RankEvidence& its) {
  return its.placed != nullptr && !its.unheard && !its.exited && !its.stopped;
}

// The ranks that have reported a step, and have not begun to leave.
std::map<Rank, const Activity*> ReportersIn(const Evidence& evidence) {
  std::map<Rank, const Activity*> reporters;
  for (const Activity& activity : evidence.LastLook().activity) {
    if (activity.reports == 0 || activity.rank < 0 || activity.rank >= evidence.WorldSize())
      continue;
    const RankEvidence& its = evidence[activity.rank];
    if (Present(its) && !its.placed->info.ending) reporters[activity.rank] = &activity;
  }
  return reporters;
}

// A program without Python has no files to go by, so its own code is that of the module with main.
std::optional<Frame> PlaceIn(const Stack& stack) {
  if (auto frame = InnermostUserFrame(stack)) return frame;
  const auto main = std::ranges::find(stack, "main", &Frame::function);
  if (main == stack.end()) return std::nullopt;
  return *std::ranges::find(stack, main->module, &Frame::module);
}

class Reports {
 public:
  explicit Reports(const Evidence& evidence)
      : evidence_(evidence), reporters_(ReportersIn(evidence)) {
    for (const auto& [rank, activity] : reporters_) {
      const RankEvidence& its = evidence[rank];
      (its.moving || !its.placed->info.idle ? on_time_ : halted_).Add(rank);
    }
  }

  const RankSet& OnTime() const { return on_time_; }
  const RankSet& Halted() const { return halted_; }

  // "step 7" or "steps 7 to 9".
  std::string Steps(const RankSet& ranks) const {
    const auto [least, most] = SpanOf(ranks, &Activity::step);
    return least == most ? fmt::format("step {}", least)
                         : fmt::format("steps {} to {}", least, most);
  }

  std::optional<Finding> Judge() {
    for (const StackGroup& group : evidence_.LastLook().stacks) {
      for (const Rank rank : group.ranks.ToVector()) stacks_[rank] = &group.frames;
    }
    const RankSet present = evidence_.Where(Present);
    const RankSet going =
        on_time_ | evidence_.Where([](const RankEvidence& its) { return its.moving; });
    const RankSet still = going.empty() ? present : halted_;
    const RankSet waiters = Those(
        still, [](const Stack& stack) { return InCommunication(stack) || InDeviceWait(stack); });
    // Waits in MPI and CUDA spin.
    const RankSet working =
        evidence_.Where(still - waiters, [](const RankEvidence& its) { return !its.work.empty(); });
    std::optional<Finding> finding = !going.empty()    ? JudgeFewHalted(going, waiters | working)
                                     : working.empty() ? JudgeStandstill(present, waiters)
                                                       : JudgeWork(present, working);
    if (!finding) return std::nullopt;
    finding->seconds = evidence_.LastLook().seconds;
    for (const Rank rank : halted_.ToVector())
      finding->seconds = std::min(finding->seconds, evidence_[rank].still_seconds);
    finding->evidence.emplace_back("judged from hangscope.progress and the stacks");
    return finding;
  }

 private:
  using Places = std::map<std::optional<Frame>, RankSet>;

  std::pair<int64_t, int64_t> SpanOf(const RankSet& ranks, int64_t Activity::*number) const {
    std::pair<int64_t, int64_t> span{INT64_MAX, INT64_MIN};
    for (const auto& [rank, activity] : reporters_) {
      if (ranks.Contains(rank))
        span = {std::min(span.first, activity->*number), std::max(span.second, activity->*number)};
    }
    return span;
  }

  // A rank that counts in its own way, as a server may, is behind by any other distance.
  bool OneReportBehind(const RankSet& some, const RankSet& others) const {
    const auto [least, most] = SpanOf(some, &Activity::reports);
    return !some.empty() && least == most &&
           SpanOf(others, &Activity::reports) == std::pair(most + 1, most + 1) &&
           SpanOf(some, &Activity::step).second < SpanOf(others, &Activity::step).first;
  }

  RankSet Those(const RankSet& ranks, bool (*test)(const Stack&)) const {
    RankSet found;
    for (const auto& [rank, stack] : stacks_) {
      if (ranks.Contains(rank) && test(*stack)) found.Add(rank);
    }
    return found;
  }

  bool AnyReadsSocket(const RankSet& ranks) const {
    return std::ranges::any_of(evidence_.LastLook().stacks, [&](const StackGroup& group) {
      return std::ranges::any_of(group.states, [&](const ThreadState& state) {
        return state.call.starts_with("recv") && !(state.ranks & ranks).empty();
      });
    });
  }

  // A wait for a GPU may be for a kernel of its own, and a coordinator may wait for its workers.
  bool IsAwaitedAlone(const RankSet& odd, const RankSet& waiters) const {
    std::set<std::string> operations;
    for (const Rank rank : waiters.ToVector()) operations.insert(LibraryCall(*stacks_.at(rank)));
    return Those(waiters, InCommunication) == waiters && operations.size() == 1 &&
           Those(odd, OutsideCommunication) == odd && (odd - halted_).empty() &&
           !AnyReadsSocket(odd) &&
           SpanOf(odd, &Activity::step).second <= SpanOf(waiters, &Activity::step).second;
  }

  Places PlacesOf(const RankSet& ranks) const {
    Places places;
    for (const StackGroup& group : evidence_.LastLook().stacks) {
      if (const RankSet its = group.ranks & ranks; !its.empty())
        places[PlaceIn(group.frames)] |= its;
    }
    return places;
  }

  void PointAt(const RankSet& ranks, Finding& finding) const {
    const Places places = PlacesOf(ranks);
    if (places.size() != 1 || places.begin()->second != ranks) return;
    finding.where = places.begin()->first;
    const std::string call = Printable(LibraryCall(*stacks_.at(ranks.First())));
    finding.doing = call.empty() ? "blocked" : "blocked in " + call;
  }

  // Where most have halted, they may well be waiting for those that go on.
  std::optional<Finding> JudgeFewHalted(const RankSet& going, const RankSet& excused) const {
    const RankSet stuck = halted_ - excused;
    const RankSet pausing =
        evidence_.Where(halted_, [](const RankEvidence& its) { return its.placed->info.pausing; });
    if (stuck.empty() || !pausing.empty() || halted_.size() >= going.size()) return std::nullopt;
    // They hold up nobody, and may only have run out of work.
    Finding finding{.kind = Kind::kAbsent, .suspects = stuck};
    finding.summary = Sentence(fmt::format("{} reported no progress after {}, while {} go on",
                                           evidence_.Name(stuck), Steps(stuck), going.Label()));
    PointAt(stuck, finding);
    finding.next_step =
        "Find what that line waits for. If the wait is meant, announce it with expect_pause.";
    return finding;
  }

  // One that polls for its peers looks like work too, so there are only suspects.
  Finding JudgeWork(const RankSet& present, const RankSet& working) const {
    Finding finding{.kind = Kind::kBusy, .state = JobState::kSlow, .waiting = present - working};
    (evidence_.WorldSize() == 1 ? finding.culprits : finding.suspects) = working;
    finding.summary =
        Sentence(fmt::format("no progress was reported after {}, and {} {} still working",
                             Steps(halted_), evidence_.Name(working), Verb(working, "is", "are")));
    PointAt(working, finding);
    finding.doing = "working: " + evidence_[working.First()].work;
    finding.next_step = "Wait if this is expected; `hangscope request profile` shows the work.";
    return finding;
  }

  Finding JudgeStandstill(const RankSet& present, const RankSet& waiters) const {
    constexpr size_t kMostLines = 4;
    const Places places = PlacesOf(present);
    RankSet usual;
    for (const auto& [place, ranks] : places) {
      if (ranks.size() > usual.size()) usual = ranks;
    }
    if (2 * usual.size() <= present.size() || usual == present) usual = {};
    const RankSet world = RankSet::FirstN(evidence_.WorldSize());
    const RankSet odd = present - (waiters.empty() || waiters == present ? usual : waiters);
    // A place of its own does not convict a rank: it may be the one that waits for all the others.
    const bool behind = places.size() == 2 && !usual.empty() && present == halted_ &&
                        OneReportBehind(odd, usual) && !AnyReadsSocket(odd);
    const bool alone = odd.size() == 1 && waiters == present - odd &&
                       (world == odd || IsAwaitedAlone(odd, waiters));
    const bool sure = present == world && (behind || alone);

    Finding finding{.kind = sure ? Kind::kAbsent : Kind::kStalled, .waiting = present - odd};
    (sure ? finding.culprits : finding.suspects) = odd | (world - present);
    finding.summary = Sentence(
        sure ? fmt::format("{} reported no progress after {}{}", evidence_.Name(odd),
                           Steps((odd & halted_).empty() ? halted_ : odd),
                           Verb(world, "", ", and the others wait"))
             : fmt::format("no rank has reported progress after {}, and none is visibly working",
                           Steps(halted_)));
    if (sure && world != odd) finding.chain = {{finding.waiting, odd}};
    if (present == world) PointAt(odd, finding);
    for (const auto& [place, ranks] : places) {
      if (place && ranks != finding.Implicated() && finding.evidence.size() < kMostLines)
        finding.evidence.push_back(fmt::format("{} in {}", ranks.Label(), Describe(*place)));
    }
    // One that has no agent may be working.
    if (!evidence_.Where([](const RankEvidence& its) { return its.placed == nullptr; }).empty())
      finding.state = JobState::kUnknown;
    finding.next_step = "Compare the ranks with `hangscope request stacks --native`.";
    return finding;
  }

  const Evidence& evidence_;
  const std::map<Rank, const Activity*> reporters_;
  RankSet on_time_;
  RankSet halted_;
  std::map<Rank, const Stack*> stacks_;  // those without Python too, which the evidence leaves out
};

}  // namespace

RankSet ReportingOnTime(const Evidence& evidence) {
  return Reports(evidence).OnTime();
}

std::string DescribeReportedSteps(const Evidence& evidence) {
  const Reports reports(evidence);
  std::string text;
  for (const auto& [ranks, verb] : {std::pair(reports.OnTime(), "reached"),
                                    std::pair(reports.Halted(), "reported nothing after")}) {
    if (!ranks.empty())
      text += " " + Sentence(fmt::format("{} {} {}", ranks.Label(), verb, reports.Steps(ranks)));
  }
  return text;
}

std::vector<Finding> JudgeReportedProgress(const Evidence& evidence) {
  Reports reports(evidence);
  const auto finding = reports.Halted().empty() ? std::nullopt : reports.Judge();
  return finding ? std::vector{*finding} : std::vector<Finding>();
}

std::optional<std::string> ExcusePauses(const Evidence& evidence, std::vector<Finding>& findings) {
  const RankSet pausing = evidence.Where(
      [](const RankEvidence& its) { return Present(its) && its.placed->info.pausing; });
  RankSet waiting;
  std::erase_if(findings, [&](const Finding& finding) {
    const bool beyond_waiting = finding.certain || finding.kind == Kind::kMismatch ||
                                finding.kind == Kind::kExited || finding.kind == Kind::kStopped;
    if (beyond_waiting || ((finding.Implicated() | finding.waiting) & pausing).empty())
      return false;
    waiting |= finding.waiting - pausing;
    return true;
  });
  if (pausing.empty() || !findings.empty()) return std::nullopt;
  return Sentence(fmt::format("{} {} within a pause announced by expect_pause{}", pausing.Label(),
                              Verb(pausing, "is", "are"),
                              waiting.empty() ? ""
                                              : fmt::format(", and {} {}", waiting.Label(),
                                                            Verb(waiting, "waits", "wait"))));
}

}  // namespace hangscope
