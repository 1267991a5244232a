#include "collector/analysis/stack_verdict.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// For how long all of these ranks have been seen to stay on one line.
double ParkedSeconds(const Snapshot& snapshot, const RankSet& ranks) {
  size_t since = snapshot.looks.size() - 1;
  while (since > 0 && (ranks - snapshot.looks[since].parked).empty()) --since;
  return snapshot.looks.back().seconds - snapshot.looks[since].seconds;
}

Kind KindOf(const RankEvidence& its) {
  if (its.exited) return Kind::kExited;
  if (its.stopped) return Kind::kStopped;
  return its.work.empty() ? Kind::kAbsent : Kind::kBusy;
}

Finding JudgeOutsiders(const Evidence& evidence, Kind kind, const RankSet& ranks,
                       const RankSet& waiters) {
  const RankEvidence& its = evidence[ranks.First()];
  Finding finding{.kind = kind, .culprits = ranks, .chain = {{waiters, ranks}}};
  std::string_view state = "stuck elsewhere";
  finding.next_step = "Find what that line waits for; --native shows the C and C++ frames.";
  const std::string call = its.stack == nullptr ? "" : Printable(LibraryCall(*its.stack));
  finding.doing = call.empty() ? "blocked" : "blocked in " + call;
  if (kind == Kind::kBusy) {
    state = "still working";
    finding.state = JobState::kSlow;
    finding.doing = "working: " + its.work;
    finding.next_step = "Wait if this is expected.";
  } else if (kind == Kind::kStopped) {
    finding.doing = state = "stopped";
    finding.next_step = "`kill -CONT` resumes it.";
  } else if (kind == Kind::kExited) {
    finding.doing = state = "gone";
    finding.state = JobState::kFailed;
    finding.next_step = "Read the end of its log.";
  }
  if (its.stack != nullptr) finding.where = InnermostUserFrame(*its.stack);
  finding.summary = Sentence(fmt::format("{} {} {}, while {} {} in communication",
                                         evidence.Name(ranks), Verb(ranks, "is", "are"), state,
                                         waiters.Label(), Verb(waiters, "waits", "wait")));
  return finding;
}

Finding JudgeAllWaiting(const Evidence& evidence, const RankSet& waiters) {
  constexpr size_t kMostLines = 4;
  Finding finding{
      .kind = Kind::kStalled,
      .summary = "Every rank that we see waits in communication, and stacks do not show for whom."};
  std::map<Frame, RankSet> by_line;
  for (const Rank rank : waiters.ToVector())
    by_line[InnermostUserFrame(*evidence[rank].stack).value_or(Frame{"?"})].Add(rank);
  for (const auto& [frame, ranks] : by_line) {
    if (finding.evidence.size() < kMostLines)
      finding.evidence.push_back(fmt::format("{} in {}", ranks.Label(), Describe(frame)));
  }
  // A long step on the GPU looks the same.
  if (evidence.Where(waiters, [](const RankEvidence& its) { return InCommunication(*its.stack); })
          .empty())
    finding.state = JobState::kUnknown;
  finding.next_step = "Check that those lines belong together, or rerun under `hangscope`.";
  return finding;
}

}  // namespace

std::vector<Finding> JudgeByStacks(const Evidence& evidence) {
  const RankSet& parked = evidence.LastLook().parked;
  const RankSet waiters = evidence.Where(parked, [](const RankEvidence& its) {
    return its.stack != nullptr && !its.stopped && !its.moving &&
           (InCommunication(*its.stack) || InDeviceWait(*its.stack) || its.waits_for_gpu);
  });
  const RankSet joining = evidence.Where(
      waiters, [](const RankEvidence& its) { return InInitProcessGroup(*its.stack); });
  if (waiters.empty() || !joining.empty()) return {};

  const RankSet seen = evidence.Where(
      [](const RankEvidence& its) { return its.stack != nullptr || its.exited || its.stopped; });
  const RankSet unseen = RankSet::FirstN(evidence.WorldSize()) - seen;
  const RankSet outsiders = seen - waiters;
  std::map<std::pair<Kind, std::optional<Frame>>, RankSet> alike;
  for (const Rank rank : outsiders.ToVector()) {
    const RankEvidence& its = evidence[rank];
    const Kind kind =
        parked.Contains(rank) || its.exited || its.stopped ? KindOf(its) : Kind::kBusy;
    alike[{kind, kind == Kind::kBusy || its.stack == nullptr ? std::nullopt
                                                             : InnermostUserFrame(*its.stack)}]
        .Add(rank);
  }

  // Ranks in different operations may well be waiting for each other.
  std::set<std::string> operations;
  for (const Rank rank : waiters.ToVector()) operations.insert(LibraryCall(*evidence[rank].stack));

  std::vector<Finding> findings;
  if (outsiders.empty()) findings.push_back(JudgeAllWaiting(evidence, waiters));
  for (const auto& [key, ranks] : alike) {
    Finding& finding = findings.emplace_back(JudgeOutsiders(evidence, key.first, ranks, waiters));
    // With several outside, the others may wait for just one of them.
    const Stack* stack = evidence[ranks.First()].stack;
    const bool alone = outsiders.size() == 1 && unseen.empty() && operations.size() == 1;
    const bool plain = key.first == Kind::kExited ||
                       (stack != nullptr && OutsideCommunication(*stack)) ||
                       (key.first == Kind::kBusy && !parked.Contains(ranks.First()));
    if (key.first != Kind::kStopped && !(alone && plain))
      finding.suspects = std::exchange(finding.culprits, {});
  }
  for (Finding& finding : findings) {
    finding.waiting = waiters;
    finding.seconds = ParkedSeconds(evidence.Source(), waiters);
    finding.evidence.push_back("judged from stacks alone, with no record of the collectives" +
                               (unseen.empty() ? "" : ", and without " + unseen.Label()));
  }
  return findings;
}

}  // namespace hangscope
