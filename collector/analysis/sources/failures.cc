// How ranks have ended, and which of those endings belong together.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "collector/analysis/sources/known_errors.h"
#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

const Ending& EndingOf(const RankFacts& its) {
  return *its.placed->info.ending;
}

bool Has(const std::string& text, std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(marks,
                             [&](std::string_view mark) { return text.find(mark) != text.npos; });
}

bool FailedInCommunication(const RankFacts& its) {
  const Ending& ending = EndingOf(its);
  if (!ending.passed_on_from.empty()) return true;
  if (ending.signal != SIGABRT || !ending.exceptions.empty())
    return AreOfCommunication(ending.exceptions);
  // Gloo and NCCL's watchdog abort on a bad message or a timeout.
  return Has(ending.thread, {"gloo", "nccl"}) ||
         (ending.thread.empty() && its.stack != nullptr && InCommunication(*its.stack));
}

// As a job's own guard around its collectives does it.
bool MayHaveGivenUp(const RankFacts& its) {
  const Ending& ending = EndingOf(its);
  return ending.exceptions.empty() ? ending.signal == SIGABRT || ending.signal == SIGALRM
                                   : AreOfTimeout(ending.exceptions);
}

void AddExceptionsInFlight(Facts& facts) {
  for (const Summary::Row& row : facts.summary->rows) {
    const Raising& raising = facts.summary->stances[row.stance].raising;
    if (!raising.exceptions.empty() && facts.all_ranks.Contains(row.rank) &&
        !AreOfCommunication(raising.exceptions))
      facts.raised[row.rank] = {&raising, InnermostUserFrame(raising.traceback)};
  }
}

// When the last operation that has finished was entered.
double LastProgress(const Facts& facts, const RankSet& ranks) {
  double latest = 0;
  for (const Rank rank : ranks.ToVector()) {
    const RankFacts& its = facts[rank];
    if (its.row == nullptr || its.placed == nullptr) continue;
    // A dying rank's last one may have ended in an error.
    const int64_t last_ns =
        its.placed->info.ending ? its.row->rhythm.earlier_ns : LastFinishedNs(facts, its);
    if (last_ns != 0) latest = std::max(latest, OnBrokersClock(its, last_ns));
  }
  return latest;
}

// That is what the end of another world looks like from here.
bool LostConnection(const RankFacts& its) {
  return std::ranges::any_of(EndingOf(its).exceptions, [](const Exception& one) {
    return Has(one.type, {"EOFError", "Connection", "BrokenPipe", "RemoteDisconnected"});
  });
}

// `ranks` are in the order of their ends.
Failure FailureOf(const Facts& facts, const std::vector<Rank>& ranks) {
  // Signals that are sent to every host arrive within this time.
  constexpr double kSpreadSeconds = 0.3;
  Failure failure{.ended = RankSet::Of(ranks)};
  const auto those = [&](const RankSet& among, const auto& test) {
    return facts.Where(among, [&](const RankFacts& its) { return test(its.placed->info); });
  };
  // A launcher passes the signal to its other ranks once one has died, so only the first counts.
  const RankSet alone = those(failure.ended, [](const auto& info) { return info.ending->alone; });
  const RankSet early = facts.Where(alone, [&](const RankFacts& its) {
    return EndedAt(its) <= EndedAt(facts[ranks.front()]) + kSpreadSeconds;
  });
  // A death is noticed a moment late, by when its peers may have announced that they lost it.
  constexpr double kNoticeSeconds = 0.1;
  const auto leader =
      std::ranges::find_if(ranks, [&](Rank rank) { return !FailedInCommunication(facts[rank]); });
  const bool led = leader != ranks.end() && early == RankSet{*leader} &&
                   EndedAt(facts[*leader]) <= EndedAt(facts[ranks.front()]) + kNoticeSeconds;
  const RankSet followed = alone - (led ? early : RankSet());
  failure.failed = those(failure.ended, std::mem_fn(&ProcessInfo::Failed)) - followed;
  failure.asked = those(failure.ended - failure.failed, [](const ProcessInfo& info) {
    return info.asked_to_end || info.ending->Requested();
  });
  failure.own = facts.Where(failure.failed, std::not_fn(FailedInCommunication));
  const RankSet cut_off = facts.Where(failure.own, LostConnection);
  if (!cut_off.empty() && !Within(failure.own, facts.WorldsOf(cut_off)))
    failure.own = failure.own - cut_off;
  // Nothing but a code tells its own fault from one that it caught and passed on.
  // Nor does a log show which thread has aborted, and most often it is a watchdog.
  failure.outright = those(failure.own, [&](const ProcessInfo& info) {
    const int32_t signal = info.ending->signal;
    return (signal != 0 && (signal != SIGABRT || facts.log == nullptr)) ||
           !info.ending->exceptions.empty();
  });
  if (failure.failed.empty()) return failure;

  // An exit is noticed a little late, and a launcher's SIGTERM follows a failure within moments.
  const RankSet& first_of = failure.own.empty() ? failure.failed : failure.own;
  const RankFacts& first =
      facts[*std::ranges::find_if(ranks, [&](Rank rank) { return first_of.Contains(rank); })];
  const double before = failure.own.empty() ? CauseKnownAt(first) + 0.2 : EndedAt(first) - 0.5;
  failure.requested =
      !facts.Where(failure.asked, [&](const RankFacts& its) { return CauseKnownAt(its) <= before; })
           .empty();
  return failure;
}

void AddFailuresOfJob(const RankSet& ranks, Facts& facts) {
  // Operations that do not need the dead rank go on for a moment.
  constexpr double kAftermathSeconds = 2;
  std::vector<Rank> ended = ranks.ToVector();
  std::ranges::stable_sort(ended, {}, [&](Rank rank) { return EndedAt(facts[rank]); });
  const double last_progress = LastProgress(facts, facts.WorldsOf(ranks));
  std::vector<Rank> together;
  for (size_t i = 0; i < ended.size(); ++i) {
    together.push_back(ended[i]);
    const double aftermath = EndedAt(facts[ended[i]]) + kAftermathSeconds;
    const bool outlived = last_progress > aftermath;
    if (i + 1 < ended.size() && !(outlived && EndedAt(facts[ended[i + 1]]) > aftermath)) continue;
    Failure failure = FailureOf(facts, std::exchange(together, {}));
    failure.outlived = outlived;
    if (!failure.failed.empty()) facts.failures.push_back(std::move(failure));
  }
}

}  // namespace

int64_t LastFinishedNs(const Facts& facts, const RankFacts& its) {
  const auto& records = its.stance->records;
  return !records.empty() && records.back().Finished()
             ? facts.summary->EntryOf(*its.row, records.size() - 1).entered_ns
             : its.row->rhythm.earlier_ns;
}

double OnBrokersClock(const RankFacts& its, int64_t time_ns) {
  return (static_cast<double>(time_ns) - static_cast<double>(its.placed->clock.offset_ns)) / 1e9;
}

double EndedAt(const RankFacts& rank) {
  return OnBrokersClock(rank, EndingOf(rank).time_ns);
}

double CauseKnownAt(const RankFacts& rank) {
  return OnBrokersClock(rank, std::max(EndingOf(rank).cause_ns, EndingOf(rank).time_ns));
}

void AddFailures(Facts& facts) {
  AddExceptionsInFlight(facts);
  RankSet ended = facts.Where(facts.all_ranks, [](const RankFacts& its) {
    return its.placed != nullptr && its.placed->info.ending;
  });
  while (!ended.empty()) {
    const RankSet job =
        facts.HasSeveralWorlds() ? WholeJobs(facts.worlds, {ended.First()}) : facts.all_ranks;
    AddFailuresOfJob(ended & job, facts);
    ended = ended - job;
  }
  std::ranges::stable_partition(facts.failures, &Failure::outlived);
}

void MarkTimeouts(Facts& facts) {
  // A wait that is younger than this may only have begun with the failure.
  constexpr double kLeastEarlierWait = 2;
  if (facts.failures.empty()) return;
  Failure& failure = facts.failures.back();
  if (failure.requested || failure.outlived ||
      facts.Where(failure.outright, MayHaveGivenUp) != failure.outright)
    return;
  double failed_at = HUGE_VAL;
  for (const Rank rank : failure.failed.ToVector())
    failed_at = std::min(failed_at, CauseKnownAt(facts[rank]));
  const RankSet worlds = facts.WorldsOf(failure.failed);
  for (Wait& wait : facts.waits.all) {
    if (wait.type == Wait::kRequest || !Overlap(wait.waiters, worlds)) continue;
    const RankFacts& its = facts[wait.waiters.First()];
    if (its.row == nullptr || its.placed == nullptr) continue;
    const double since = std::max(OnBrokersClock(its, its.row->taken_ns) - failed_at, 0.0);
    if (wait.seconds - since < kLeastEarlierWait) continue;
    wait.timed_out = failure.outright.empty();
    if (Overlap(wait.waiters, failure.outright)) failure.awaited |= wait.missing - failure.outright;
  }
}

}  // namespace hangscope
