// The words for a job that has died: who failed first, and what led to it.
#include <algorithm>
#include <ranges>

#include "collector/analysis/sources/sources.h"
#include "collector/report/words/wording.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

void AddStory(const Wording& wording, const Gauge& gauge) {
  if (gauge.readings.empty()) return;
  const auto [began, first] = gauge.readings.front();
  const auto [ended, last] = gauge.readings.back();
  const std::optional<Frame> line = InnermostUserFrame(gauge.grew_in);
  wording.AddEvidence(
      "{} {}{}{}", Printable(NameOf(gauge)),
      gauge.Grew() ? fmt::format("grew from {} to {} in {}", DescribeAmount(gauge, first),
                                 DescribeAmount(gauge, last),
                                 DescribeSeconds(static_cast<double>(ended - began)))
                   : "was at " + DescribeAmount(gauge, last),
      line ? ", last seen in " + Describe(*line) : "",
      gauge.limit > 0 ? "; the limit is " + DescribeAmount(gauge, gauge.limit) : "");
}

void QuoteOnce(const Wording& wording, const Quote& quote) {
  constexpr size_t kMostQuotes = 6;
  std::vector<Quote>& quotes = wording.words.quotes;
  const auto same = [&](const Quote& other) {
    return other.file == quote.file && other.line == quote.line;
  };
  if (quotes.size() < kMostQuotes && std::ranges::none_of(quotes, same)) quotes.push_back(quote);
}

const RankDetails* DetailsOfFirst(const Wording& wording) {
  const auto* failure = std::get_if<FailureDetail>(&wording.finding.detail);
  if (failure != nullptr && wording.accused.Contains(failure->first)) {
    if (const RankDetails* details = wording.facts.DetailsOf(failure->first)) return details;
  }
  return wording.accused.empty() ? nullptr : wording.facts.DetailsOf(wording.accused.First());
}

Rank FirstFollower(const Wording& wording) {
  return std::ranges::min(wording.finding.followers.ToVector(), {}, [&](Rank rank) {
    const RankFacts& its = wording.facts[rank];
    return std::pair(!its.placed->info.Failed(), EndedAt(its));
  });
}

// An error of gloo's fills several lines, so one that is quoted is not told again.
std::string DescribeEndOf(const Wording& wording, Rank rank) {
  const Ending& ending = *wording.facts[rank].placed->info.ending;
  const auto has_message = [&](const Quote& quote) {
    const std::string& message = ending.exceptions.front().message;
    return !message.empty() && quote.text.find(message) != std::string::npos;
  };
  if (ending.exceptions.size() == 1 && std::ranges::any_of(wording.words.quotes, has_message))
    return fmt::format("{} raised the quoted {}", Label(rank),
                       Printable(ending.exceptions.front().type));
  return Label(rank) + " " + Describe(ending);
}

}  // namespace

void AddFollowers(const Wording& wording) {
  const RankSet& followers = wording.finding.followers;
  const auto* failure = std::get_if<FailureDetail>(&wording.finding.detail);
  if (followers.empty() ||
      (failure != nullptr && followers.Contains(failure->first) && wording.accused.empty()))
    return;
  wording.AddEvidence("{} only followed: {}", Label(followers),
                      DescribeEndOf(wording, FirstFollower(wording)));
}

void Word(const Wording& wording, const FailureDetail& detail) {
  const RankFacts& first = wording.facts[detail.first];
  const Ending& ending = *first.placed->info.ending;
  const RankSet& accused = wording.accused;
  std::string& next_step = wording.words.next_step;
  next_step = wording.words.traceback.empty() ? "Read the end of its log." : "Read its traceback.";
  if (detail.cause == FailureDetail::kLeft) {
    wording.Summarise("{} {} while others still needed {}", wording.Name(accused), Describe(ending),
                      Verb(accused, "it", "them"));
    if (ending.handling.empty())
      next_step = "Make every rank run the same number of steps, and read the end of its log.";
  } else if (detail.cause == FailureDetail::kPassedOn) {
    wording.Summarise("{} failed first, and passed the error on: {} {}", wording.Name(accused),
                      Label(detail.first), Describe(ending));
  } else if (detail.cause == FailureDetail::kAborted) {
    wording.Summarise("{} {} with no timeout, so over an error of its GPU or of a link",
                      wording.Name(accused), Describe(ending));
  } else if (detail.cause == FailureDetail::kGaveUp) {
    wording.Summarise("{} {} after a long wait for {}, perhaps by a timeout of the job's own",
                      wording.Name({detail.first}), Describe(ending), wording.Name(detail.others));
    for (std::string& place : DescribePlaces(wording.facts, accused))
      wording.words.evidence.push_back(std::move(place));
    next_step =
        fmt::format("If the job has such a timeout, find what holds up {}.", Label(detail.others));
  } else if (detail.cause == FailureDetail::kTold) {
    wording.Summarise("{} {}, perhaps because {} told it to stop", wording.Name({detail.first}),
                      Describe(ending), wording.Name(detail.others));
    for (std::string& place : DescribePlaces(wording.facts, accused))
      wording.words.evidence.push_back(std::move(place));
    next_step = fmt::format(
        "If the ranks tell each other of errors, read the log of {}. If not, read that of {}.",
        Label(detail.others), Label(detail.first));
  } else if (detail.cause == FailureDetail::kUnseen) {
    const bool lost = detail.others.empty() && !accused.empty() && !accused.Contains(detail.first);
    wording.Summarise("{} failed in communication, {}", wording.Name({detail.first}),
                      lost                    ? "and nothing is heard from " + wording.Name(accused)
                      : detail.others.empty() ? "and nothing shows which rank caused that"
                                              : "after " + Label(detail.others) + " had left");
    wording.words.evidence.push_back(DescribeEndOf(wording, detail.first));
    if (first.place->line) wording.AddEvidence("in {}", Describe(*first.place->line));
    next_step = wording.facts.log != nullptr ? "The cause is not in this log: find the other "
                                               "hosts' logs, or rerun under `hangscope`."
                : detail.others.empty()
                    ? "Check the network, and the logs of any host that is not heard."
                    : "Make every rank run the same number of steps.";
  } else if (wording.finding.culprits.empty()) {
    const RankSet others = accused - RankSet{detail.first};
    const bool failed = others == wording.facts.Where(others, [](const RankFacts& its) {
      return its.placed != nullptr && its.placed->info.Failed();
    });
    wording.Summarise("{} {}, and {}", wording.Name({detail.first}), Describe(ending),
                      others.empty() ? "the log does not show why"
                                     : Label(others) + (failed ? " failed too" : " had left too"));
    if (!others.empty() && wording.facts.log == nullptr)
      wording.words.evidence.push_back(DescribeEndOf(wording, others.First()));
  } else {
    wording.Summarise("{} failed first: {} {}", wording.Name(accused), Verb(accused, "it", "each"),
                      Describe(ending));
    if (ending.alone)
      next_step =
          "Its launcher and its peers did not get that signal: find what sent it, such as "
          "earlyoom.";
    if (ending.out_of_memory)
      next_step = "Lower its use of host memory, or ask for more; `dmesg` has the details.";
  }
}

void Word(const Wording& wording, const RaisedDetail&) {
  const RankSet& ranks = wording.accused;
  const RankFacts& its = wording.facts[ranks.First()];
  wording.Summarise(
      "{} failed first: {} {}", wording.Name(ranks),
      ranks.size() == 1 ? "it" : Label(ranks.First()),
      Describe(Ending{.exceptions = wording.facts.raised.at(ranks.First()).raising->exceptions}));
  wording.AddEvidence("its clean-up waits{}{}, so no traceback has been printed",
                      its.place->call.empty() ? "" : " in " + Printable(its.place->call),
                      its.place->line ? " at " + Describe(*its.place->line) : "");
  wording.words.next_step = "Mend that error. After one, exit without waiting for the other ranks.";
}

void Word(const Wording& wording, const LogDetail& detail) {
  const JobLog& log = *wording.facts.log;
  WordedFinding& words = wording.words;
  if (const StrayError* stray = detail.stray) {
    wording.Summarise(
        "{} {}",
        stray->pid == 0 ? "a process that the log does not name"
                        : Printable(fmt::format("Ray's {} ({}{}pid {})", stray->actor, stray->host,
                                                stray->host.empty() ? "" : ", ", stray->pid)),
        Describe(stray->ending));
    if (stray->pid != 0)
      words.processes.push_back({Role::kActor, "", 0, stray->host, stray->pid, stray->actor, true});
    words.there = {};
    words.traceback = stray->traceback;
    words.next_step = "Read the log around that line.";
    QuoteOnce(wording, stray->quote);
  } else if (const HostTrouble* host = detail.host) {
    constexpr std::string_view kTroubles[] = {"lost an InfiniBand port", "failed, as Slurm says",
                                              "ran out of memory"};
    wording.Summarise(
        "host {}{} {}{}", Printable(host->host),
        host->ranks.empty() ? "" : " (" + Label(host->ranks) + ")", kTroubles[host->kind],
        log.hosts.size() == 1 ? ""
                              : fmt::format(", and there is trouble on {}",
                                            Count(log.hosts.size() - 1, "more host")));
    if (host->ranks.empty())
      words.processes.push_back(
          {.role = Role::kRayNode, .host = host->host, .culprit = log.hosts.size() == 1});
    words.next_step = host->kind == HostTrouble::kOutOfMemory
                          ? "Lower the job's use of host memory, or ask for more."
                          : "Check that host and its links, and restart the job without it.";
    for (const Quote& quote : host->quotes) QuoteOnce(wording, quote);
  } else {
    const std::string& reason = log.cancellation->reason;
    wording.Summarise("the job was ended from outside{}, and no rank is at fault",
                      reason.empty() ? "" : " (" + Printable(reason) + ")");
    words.next_step = reason.find("TIME LIMIT") != reason.npos
                          ? "Start it again, with more time. A job that hangs ends in the same way."
                          : "Start it again.";
    QuoteOnce(wording, log.cancellation->quote);
  }
}

void AddLastMinutes(const Wording& wording) {
  const RankDetails* details = DetailsOfFirst(wording);
  const bool died = wording.finding.kind == Kind::kExited;
  if (died && wording.facts.repeats)
    wording.AddEvidence("the run before died in the same way, at the same step");
  if (details == nullptr) return;
  for (const Gauge& gauge : details->gauges) {
    // PyTorch keeps what it has once had of a GPU's memory.
    if (died ? gauge.kind != Gauge::kGpuMemory ||
                   wording.finding.attribution.domain == Domain::kResources
             : gauge.kind != Gauge::kGpuMemory && gauge.NearlyFull())
      AddStory(wording, gauge);
  }
  const Ending last{.exceptions = LastExceptionIn(details->traceback)};
  if (last.exceptions.empty()) return;
  const PlacedRank* placed = wording.facts[details->rank].placed;
  if (!details->dead_thread.empty()) {
    wording.AddEvidence("its thread {} {}, and died", Printable(details->dead_thread),
                        Describe(last));
  } else if (died && placed != nullptr && placed->info.ending &&
             placed->info.ending->exceptions.empty()) {
    wording.words.summary += " " + Sentence("just before, it " + Describe(last));
  }
}

void AddPrinted(const Wording& wording) {
  const Finding& finding = wording.finding;
  if (const RankDetails* details = DetailsOfFirst(wording);
      details != nullptr && (finding.kind == Kind::kExited) == details->dead_thread.empty())
    wording.words.traceback = details->traceback;
  const JobLog* log = wording.facts.log;
  if (log == nullptr || std::holds_alternative<LogDetail>(finding.detail)) return;
  RankSet others;
  if (!finding.followers.empty()) others.Add(FirstFollower(wording));
  for (const WaitLink& link : finding.chain) others |= link.ranks.FirstFew(1);
  if (finding.culprits.empty() && finding.kind == Kind::kExited) {
    for (const StrayError& stray : log->strays | std::views::take(2))
      QuoteOnce(wording, stray.quote);
  }
  for (const RankSet& ranks : {wording.accused.FirstFew(2), others}) {
    for (const Rank rank : ranks.ToVector()) {
      if (!log->quotes.contains(rank)) continue;
      for (const Quote& quote : log->quotes.at(rank)) QuoteOnce(wording, quote);
    }
  }
}

}  // namespace hangscope
