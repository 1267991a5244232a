#include "collector/analysis/first_failure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "collector/analysis/blockage.h"
#include "collector/analysis/mismatch.h"
#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

bool Failed(const RankEvidence& its) {
  return its.placed != nullptr && its.placed->info.Failed();
}

bool HasEnding(const RankEvidence& its) {
  return its.placed != nullptr && its.placed->info.ending;
}

const Ending& EndingOf(const RankEvidence& its) {
  return *its.placed->info.ending;
}

// Nothing but a code tells its own fault from one that it caught and passed on.
bool OnlyACode(const RankEvidence& its) {
  return EndingOf(its).signal == 0 && EndingOf(its).exceptions.empty();
}

// The seconds from when it began to leave until its end.
double Lingered(const RankEvidence& its) {
  return std::max(static_cast<double>(EndingOf(its).cause_ns) -
                      static_cast<double>(EndingOf(its).time_ns),
                  0.0) /
         1e9;
}

class FailureJudge {
 public:
  explicit FailureJudge(const Evidence& evidence) : evidence_(evidence) {}

  std::vector<Finding> Run() const {
    if (failed_.empty() || WasRequested()) return {};
    std::vector<Finding> findings = FindMismatches(evidence_);
    // A wait that is younger than this may only have begun with the failure.
    constexpr double kLeastEarlierWait = 2;
    std::vector<Finding> hangs = FindBlockages(evidence_, findings);
    std::erase_if(hangs, [&](const Finding& hang) {
      return hang.seconds < kLeastEarlierWait || hang.kind == Kind::kExited ||
             !(hang.Implicated() & ended_).empty();
    });
    const RankSet outright = evidence_.Where(own_, std::not_fn(OnlyACode));
    if (findings.empty() && outright.empty()) findings = std::move(hangs);
    if (!outright.empty() || findings.empty())
      findings.push_back(own_.empty() ? JudgeLeavers() : JudgeOwnFailure(outright));

    RankSet implicated;
    for (const Finding& finding : findings) implicated |= finding.Implicated();
    for (Finding& finding : findings) finding.state = JobState::kFailed;
    Finding& first = findings.front();
    first.followers = evidence_.Where(ended_ - implicated, [](const RankEvidence& its) {
      return Failed(its) || EndingOf(its).Requested();
    });
    if (!first.followers.empty()) {
      const RankSet failed = first.followers & failed_;
      const Rank example = Earliest(failed.empty() ? first.followers : failed);
      first.evidence.push_back(fmt::format("{} only followed: rank {} {}", first.followers.Label(),
                                           example, Describe(EndingOf(evidence_[example]))));
    }
    return findings;
  }

 private:
  // In seconds on the broker's clock.
  double TimeOf(const RankEvidence& its) const {
    return (static_cast<double>(EndingOf(its).time_ns) -
            static_cast<double>(its.placed->clock.offset_ns)) /
           1e9;
  }
  Rank Earliest(const RankSet& ranks) const {
    return std::ranges::min(ranks.ToVector(), {},
                            [&](Rank rank) { return TimeOf(evidence_[rank]); });
  }
  RankSet EndedBy(const RankSet& ranks, double time) const {
    return evidence_.Where(ranks, [&](const RankEvidence& its) { return TimeOf(its) <= time; });
  }

  // An exit is noticed a little late, and a launcher's SIGTERM follows a failure within moments.
  bool WasRequested() const {
    if (!evidence_
             .Where([](const RankEvidence& its) {
               return its.placed != nullptr && its.placed->info.asked_to_end;
             })
             .empty())
      return true;
    const auto cause_time = [&](const RankEvidence& its) { return TimeOf(its) + Lingered(its); };
    const double before = own_.empty() ? cause_time(evidence_[Earliest(failed_)]) + 0.2
                                       : TimeOf(evidence_[Earliest(own_)]) - 0.5;
    return !evidence_
                .Where(ended_,
                       [&](const RankEvidence& its) {
                         return EndingOf(its).Requested() && cause_time(its) <= before;
                       })
                .empty();
  }

  Finding About(Rank rank) const {
    Finding finding{.kind = Kind::kExited};
    if (const Stack* stack = evidence_[rank].stack) finding.where = InnermostUserFrame(*stack);
    finding.next_step = "Read the end of its log.";
    return finding;
  }

  Finding JudgeOwnFailure(const RankSet& outright) const {
    const Rank first = Earliest(outright.empty() ? own_ : outright);
    const RankEvidence& its = evidence_[first];
    const Ending& ending = EndingOf(its);
    Finding finding = About(first);
    // A rank that announces its failure is held, so another with the same one did not get it from
    // it.
    finding.culprits = evidence_.Where(outright, [&](const RankEvidence& other) {
      return Describe(EndingOf(other)) == Describe(ending) && TimeOf(other) < TimeOf(its) + 0.5;
    }) | RankSet{first};
    finding.summary =
        Sentence(fmt::format("{} failed first: {} {}", evidence_.Name(finding.culprits),
                             Verb(finding.culprits, "it", "each"), Describe(ending)));
    if (ending.out_of_memory)
      finding.next_step = "Lower its use of host memory, or ask for more; `dmesg` has the details.";
    // Longer than an exit takes, so it had gone on by itself.
    constexpr double kLongestExit = 5;
    if (!outright.empty() || Lingered(its) > kLongestExit) return finding;

    // Exit codes come late, so any rank that had begun to leave by then could have caused it.
    const RankSet rivals = EndedBy(ended_ - (failed_ - own_), TimeOf(its) + 0.02);
    const RankSet tied = evidence_.Where(
        rivals, [](const RankEvidence& other) { return !EndingOf(other).Requested(); });
    if (tied.size() < 2) return finding;
    finding.culprits = {};
    finding.suspects = tied;
    finding.where.reset();
    finding.summary = Sentence(fmt::format("{} {}, and {} had left too", evidence_.Name({first}),
                                           Describe(ending), (tied - RankSet{first}).Label()));
    return finding;
  }

  // Every failure was in communication, so the cause is a rank that went away without failing.
  Finding JudgeLeavers() const {
    const Rank victim = Earliest(failed_);
    const RankEvidence& its = evidence_[victim];
    const RankSet leavers = EndedBy(ended_ - failed_, TimeOf(its) + 0.2);
    // If most have left, they had finished, and the rest went on for too long.
    if (!leavers.empty() && 2 * leavers.size() < static_cast<size_t>(evidence_.WorldSize())) {
      Finding finding = About(Earliest(leavers));
      finding.culprits = leavers;
      finding.summary = Sentence(fmt::format(
          "{} {} while others still needed {}", evidence_.Name(leavers),
          Describe(EndingOf(evidence_[Earliest(leavers)])), Verb(leavers, "it", "them")));
      finding.next_step =
          "Make every rank run the same number of steps, and read the end of its log.";
      return finding;
    }
    Finding finding{.kind = Kind::kExited, .suspects = leavers | failed_};
    finding.summary =
        Sentence(fmt::format("{} failed in communication, {}", evidence_.Name({victim}),
                             leavers.empty() ? "and nothing shows which rank caused that"
                                             : "after " + leavers.Label() + " had left"));
    if (leavers.empty()) finding.suspects = RankSet::FirstN(evidence_.WorldSize());
    finding.evidence.push_back(fmt::format("rank {} {}", victim, Describe(EndingOf(its))));
    if (const auto where = About(victim).where)
      finding.evidence.push_back("in " + hangscope::Describe(*where));
    finding.next_step = leavers.empty()
                            ? "Check the network, and the logs of any host that is not heard."
                            : "Make every rank run the same number of steps.";
    return finding;
  }

  const Evidence& evidence_;
  const RankSet ended_ = evidence_.Where(HasEnding);
  const RankSet failed_ = evidence_.Where(Failed);
  const RankSet own_ = evidence_.Where(failed_, std::not_fn(FailedInCommunication));
};

}  // namespace

std::string Describe(const Ending& ending) {
  std::vector<std::string> raised;
  raised.reserve(ending.exceptions.size());
  for (const auto& [type, message, hidden] : ending.exceptions) {
    raised.push_back(hidden            ? fmt::format("a hidden {} ({})", type, message)
                     : message.empty() ? type
                                       : fmt::format("{}: {}", type, message));
  }
  if (!raised.empty()) return "raised " + Printable(Join(raised, ", after "));
  if (ending.out_of_memory) return "was killed as its host or container ran out of memory";
  if (ending.signal == 0)
    return ending.exit_code < 0 ? "left" : fmt::format("exited with status {}", ending.exit_code);
  const char* name = sigabbrev_np(ending.signal);
  return fmt::format("died of SIG{}{}", name == nullptr ? std::to_string(ending.signal) : name,
                     ending.thread.empty() ? "" : " in thread " + Printable(ending.thread));
}

bool FailedInCommunication(const RankEvidence& its) {
  if (!Failed(its)) return false;
  const Ending& ending = EndingOf(its);
  const auto has = [](const std::string& text, std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks,
                               [&](std::string_view mark) { return text.find(mark) != text.npos; });
  };
  // Gloo and NCCL's watchdog abort on a bad message or a timeout.
  if (ending.signal == SIGABRT)
    return has(ending.thread, {"gloo", "nccl"}) ||
           (ending.thread.empty() && its.stack != nullptr && InCommunication(*its.stack));
  // A job may pass an error on inside the message of its own.
  const auto mention = [&](std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(ending.exceptions, [&](const Exception& one) {
      return has(one.type, marks) || has(one.message, marks);
    });
  };
  return mention({"DistBackendError", "DistNetworkError", "DistStoreError"}) ||
         (mention({"RuntimeError"}) &&
          mention({"gloo", "NCCL", "monitoredBarrier", "Socket Timeout"}));
}

std::vector<Finding> JudgeFailure(const Evidence& evidence) {
  return FailureJudge(evidence).Run();
}

}  // namespace hangscope
