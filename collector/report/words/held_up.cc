// The words for ranks that others wait for: gone, stopped, silent, at work or stuck.
#include <algorithm>

#include "collector/report/words/wording.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

constexpr char kRerun[] =
    "Rerun under `hangscope`, and use `hangscope diagnose` while the job hangs.";

// "all_reduce #6 of group tp [2-3]", and how many other operations.
std::string HeldUp(const Wording& wording) {
  const std::vector<size_t>& waits = wording.finding.waits;
  if (waits.empty()) return "";
  const Wait& oldest = wording.WaitAt(waits.front());
  return waits.size() == 1 || Within(wording.accused, oldest.missing)
             ? Describe(oldest)
             : fmt::format("{} and {}", Describe(oldest),
                           Count(waits.size() - 1, "other operation"));
}

std::string Describe(const WorkSigns& work) {
  std::vector<std::string> signs;
  for (const auto& [cores, where] : {std::pair(work.cores, ""),
                                     {work.native_cores, " in native threads"},
                                     {work.children_cores, " in child processes"}}) {
    if (cores > 0) signs.push_back(fmt::format("{:.0f}% of a core{}", 100 * cores, where));
  }
  for (const auto& [bytes, how] :
       {std::pair(work.io_bytes, "of I/O"), {work.network_bytes, "over the network"}}) {
    if (bytes > 0) signs.push_back(fmt::format("{:.2f} MB/s {}", bytes / 1e6, how));
  }
  if (work.sleep_seconds > 0)
    signs.push_back("a sleep that ends within " + DescribeSeconds(work.sleep_seconds));
  for (const auto& [shown, sign] : {std::pair(work.changing_stack, "a changing stack"),
                                    {work.outsider, "the holder of its lock works"},
                                    {work.importing, "importing"},
                                    {work.compiling, "compiling"},
                                    {work.reporting, "still reporting progress"},
                                    {work.issuing, "still issuing collectives"}}) {
    if (shown) signs.emplace_back(sign);
  }
  return Join(signs, ", ");
}

bool OnlyWaits(const RankFacts& its) {
  return its.work != WorkSigns() && its.work == WorkSigns{.sleep_seconds = its.work.sleep_seconds,
                                                          .outsider = its.work.outsider};
}

void AddLastRecord(const Wording& wording) {
  const Rank rank = wording.accused.First();
  const RankFacts& its = wording.facts[rank];
  const std::vector<Entry> entries = wording.facts.EntriesOf(its);
  if (entries.empty()) return;
  const Entry& last = entries.back();
  const Call& call = *last.call;
  std::string line = fmt::format(
      "{} last entered {}{} of {}", Label(rank), Printable(call.operation),
      call.p2p ? "" : fmt::format(" #{}", last.Sequence()), Describe(last.group->group));
  if (const double age = its.AgeOf(last.entered_ns); age > 0)
    line += fmt::format(", {} ago", DescribeSeconds(age));
  if (const auto site = CallSite(wording.facts, rank, last.group->group, last.Sequence(), call.p2p))
    line += ", from " + Describe(*site);
  wording.words.evidence.push_back(line);
}

void WordUnseen(const Wording& wording) {
  const Facts& facts = wording.facts;
  const RankSet& ranks = wording.accused;
  const Rank rank = ranks.First();
  const RankFacts& its = facts[rank];
  WordedFinding& words = wording.words;
  wording.Summarise("{} {} not seen to enter {}, but may be waiting for another rank",
                    wording.Name(ranks), Verb(ranks, "was", "were"), HeldUp(wording));
  if (!facts.live && facts.stale.Contains(rank)) {
    wording.AddEvidence(
        "rank {}'s dump is older than the others: they have finished what it has not entered",
        rank);
    words.next_step = "Take all dumps while the job hangs, and remove those of earlier runs.";
  } else if (Within(ranks, facts.on_gpu) && its.row != nullptr) {
    wording.Summarise("{} {} for {} GPU, and {} up {}", wording.Name(ranks),
                      Verb(ranks, "waits", "wait"), Verb(ranks, "its", "their"),
                      Verb(ranks, "holds", "hold"), HeldUp(wording));
    words.doing = "in " + Printable(its.place->call.empty() ? "that line" : its.place->call);
    words.evidence.emplace_back(
        facts.computing.yes.Contains(rank)
            ? "it waits for its GPU, which computes"
            : "it waits for its GPU, and from the host long work looks like an endless kernel");
    words.next_step = fmt::format(
        "Wait if this is expected; `hangscope request profile --gpu {}` shows whether "
        "kernels still end.",
        FlagsFor(rank));
  } else if (its.stack != nullptr) {
    words.doing = "in " + Printable(its.place->call.empty() ? "that line" : its.place->call);
    words.evidence.emplace_back(
        its.row == nullptr ? "it gave no records"
        : facts.on_gpu.Contains(rank) || facts.spinning.Contains(rank) || InDeviceWait(*its.stack)
            ? "it seems to wait for its GPU, in a kernel of its own or one that leaves no record"
            : "that call leaves no record, so we cannot see whom it waits for");
    AdviseToCompareStacks(wording);
  } else if (facts.log != nullptr && !facts.recorded) {
    words.next_step = "Read what it last printed. A rerun under `hangscope` would show its line.";
  } else if (facts.live && its.row != nullptr) {
    wording.AddEvidence("its stack was not read, and it may be in a wait with no record");
    words.next_step = "`hangscope diagnose --native` pauses it for a moment to read its stack.";
  } else {
    words.evidence.emplace_back(
        its.row == nullptr
            ? "it gave no records"
            : "the job sends and receives over gloo, which PyTorch's dumps leave out");
    words.next_step = kRerun;
  }
}

void SummariseByReports(const Wording& wording, const Wait& wait) {
  const Facts& facts = wording.facts;
  const RankSet& ranks = wording.accused;
  if (wording.finding.kind == Kind::kBusy) {
    return wording.Summarise("no progress was reported after {}, and {} {} still working",
                             DescribeSteps(facts, facts.halted), wording.Name(ranks),
                             Verb(ranks, "is", "are"));
  }
  const RankSet going = facts.on_time | facts.moving;
  wording.Summarise("{} reported no progress after {}{}", wording.Name(ranks),
                    DescribeSteps(facts, Overlap(ranks, facts.halted) ? ranks : facts.halted),
                    !going.empty()
                        ? fmt::format(", while {} {} on", Label(going), Verb(going, "goes", "go"))
                    : wait.waiters.empty() ? ""
                                           : ", and the others wait");
  wording.words.next_step =
      "Find what that line waits for. If the wait is meant, announce it with expect_pause.";
  std::ranges::move(DescribePlaces(facts, wait.waiters),
                    std::back_inserter(wording.words.evidence));
}

void WordRecordedRoot(const Wording& wording) {
  const RankSet& ranks = wording.accused;
  const Kind kind = wording.finding.kind;
  const std::string held_up = HeldUp(wording);
  const std::string holds_up =
      held_up.empty() ? "" : fmt::format(", and {} up {}", Verb(ranks, "holds", "hold"), held_up);
  const PlacedRank* placed = wording.facts[ranks.First()].placed;
  if (kind == Kind::kExited) {
    wording.Summarise("{} {} exited{}", wording.Name(ranks), Verb(ranks, "has", "have"), holds_up);
    if (ranks.size() > 1) wording.AddEvidence("some of them may only have followed the first");
  } else if (kind == Kind::kStopped) {
    wording.Summarise("{} {} stopped by a signal or a debugger{}",
                      ranks.size() == 1 ? fmt::format("{} ({}, pid {})", Label(ranks),
                                                      Printable(placed->host), placed->info.pid)
                                        : Label(ranks),
                      Verb(ranks, "is", "are"), holds_up);
  } else if (wording.finding.may_follow) {
    WordUnseen(wording);
  } else if (kind == Kind::kBusy) {
    wording.Summarise(
        "{} {} {}{}", wording.Name(ranks), Verb(ranks, "is", "are"),
        OnlyWaits(wording.facts[ranks.First()]) ? "in a wait that should end" : "still working",
        holds_up);
  } else if (wording.WaitAt(wording.finding.waits.front()).awaited != nullptr) {
    wording.Summarise("{} {} stuck{}", wording.Name(ranks), Verb(ranks, "is", "are"), holds_up);
  } else {
    wording.Summarise("{} {} {}", wording.Name(ranks),
                      kind == Kind::kAbsent ? "never entered" : "never reached", held_up);
    AddLastRecord(wording);
  }
}

std::string NextStep(const Wording& wording, Rank rank) {
  switch (wording.finding.kind) {
    case Kind::kExited:
      return "Read the end of its log, and `dmesg` on its host in case memory ran out.";
    case Kind::kStopped:
      return fmt::format("`kill -CONT {}` on its host resumes it.",
                         wording.facts[rank].placed->info.pid);
    case Kind::kBusy:
      if (wording.below_stacks) return "Wait if this is expected; the tree above shows the work.";
      return fmt::format("Wait if this is expected; `hangscope request profile {}` shows the work.",
                         FlagsFor(rank));
    default:
      return wording.facts.live
                 ? fmt::format("Find what that line waits for; {} shows the whole stack.",
                               WhereStackIs(wording, rank))
                 : "Files hold no stack of the present: read that rank's log, or rerun under "
                   "`hangscope`.";
  }
}

}  // namespace

std::string Doing(const RankFacts& its, Kind kind) {
  const std::string in_call = its.place->call.empty() ? "" : " in " + Printable(its.place->call);
  if (kind == Kind::kExited) return "last seen there";
  if (kind == Kind::kStopped) return "stopped";
  if (kind != Kind::kBusy) return "blocked" + in_call;
  return (OnlyWaits(its) ? "waiting" : "working") + in_call +
         (its.work == WorkSigns() ? "" : ": " + Describe(its.work));
}

std::string WhereStackIs(const Wording& wording, Rank rank) {
  if (wording.below_stacks) return "the tree above";
  return wording.facts.live ? fmt::format("`hangscope request stacks {}`", FlagsFor(rank))
                            : "a rerun under `hangscope`";
}

void AdviseToCompareStacks(const Wording& wording, bool native) {
  std::string& next_step = wording.words.next_step;
  if (wording.below_stacks) {
    next_step =
        fmt::format("Compare the ranks in the tree above{}.", native ? ", best with --native" : "");
  } else if (wording.facts.live) {
    next_step = fmt::format("Compare the ranks with `hangscope request stacks{}`.",
                            native ? " --native" : "");
  } else {
    next_step = kRerun;
  }
}

void WordRoot(const Wording& wording) {
  const RankSet& ranks = wording.accused;
  const Kind kind = wording.finding.kind;
  wording.words.doing = Doing(wording.facts[ranks.First()], kind);
  wording.words.next_step = NextStep(wording, ranks.First());
  const std::vector<size_t>& waits = wording.finding.waits;
  const Wait* wait = waits.empty() ? nullptr : &wording.WaitAt(waits.front());
  if (wait == nullptr || !wait->Presumed()) {
    WordRecordedRoot(wording);
  } else if (wait->type == Wait::kAtExit) {
    wording.Summarise(
        "{} {} finished, and cannot exit while a thread that is no daemon {}", wording.Name(ranks),
        Verb(ranks, "has", "have"),
        kind == Kind::kBusy && !OnlyWaits(wording.facts[ranks.First()]) ? "works" : "waits");
    if (kind != Kind::kBusy)
      wording.words.next_step = "Tell that thread to end, or start it with daemon=True.";
  } else if (wait->type == Wait::kByReports) {
    SummariseByReports(wording, *wait);
  } else {
    wording.Summarise("{} {} {}, while {} {} in communication", wording.Name(ranks),
                      Verb(ranks, "is", "are"),
                      kind == Kind::kBusy      ? "still working"
                      : kind == Kind::kStopped ? "stopped"
                      : kind == Kind::kExited  ? "gone"
                                               : "stuck elsewhere",
                      Label(wait->waiters), Verb(wait->waiters, "waits", "wait"));
  }
  AddCloseUp(wording, ranks.First());
}

void Word(const Wording& wording, const RequestDetail& detail) {
  const RankSet& stuck = detail.stuck;
  const RankFacts& its = wording.facts[stuck.First()];
  const Kind kind = wording.finding.kind;
  RankSet waiters;
  for (const size_t index : wording.finding.waits) waiters |= wording.WaitAt(index).waiters;
  waiters = waiters - detail.at_ease;
  wording.Summarise(
      "{} {} {}{}", wording.Name(stuck), Verb(stuck, "is", "are"),
      kind == Kind::kBusy ? (OnlyWaits(its) ? "in a wait that should end" : "still working")
      : wording.finding.culprits.empty() ? "not answering"
                                         : "stuck",
      waiters.empty() ? ""
                      : fmt::format(", and {} {} for {}", Label(waiters),
                                    Verb(waiters, "waits", "wait"), Verb(stuck, "it", "them")));
  if (!detail.at_ease.empty())
    wording.AddEvidence("{} {} gone back to wait for the next request", Label(detail.at_ease),
                        Verb(detail.at_ease, "has", "have"));
  wording.words.there = stuck;
  wording.words.doing = Doing(its, kind);
  wording.words.next_step = NextStep(wording, stuck.First());
  AddCloseUp(wording, stuck.First());
}

void Word(const Wording& wording, const SilenceDetail& detail) {
  const RankSet& ranks = wording.accused;
  const Facts& facts = wording.facts;
  WordedFinding& words = wording.words;
  if (detail.cut_off) {
    wording.Summarise("{} {} cut off: the host's own link is down, and it hears nothing from {}",
                      wording.Name(ranks), Verb(ranks, "is", "are"), Label(facts.unheard));
    words.next_step = "Check that host's cable, its port on the switch and `ip link`.";
    return;
  }
  wording.Summarise("{} from {}, and others wait for {} in {}",
                    facts.live ? "nothing is heard" : "there is no usable dump",
                    wording.Name(ranks), Verb(ranks, "it", "them"), HeldUp(wording));
  if (const PlacedRank* placed = facts[ranks.First()].placed) {
    wording.AddEvidence("{} was {} when last heard, {} ago", Label(ranks.First()),
                        StateName(placed->info.state),
                        DescribeSeconds(static_cast<double>(placed->heard_ms_ago) / 1e3));
  }
  words.doing = "last seen there";
  words.next_step =
      facts.live ? "Check that the host is up and reachable, and read the job's log there."
                 : "A rank that crashed or froze writes no dump: read its log, or find the dump.";
  if (detail.host_answers) {
    wording.AddEvidence("its host answers on the network, so only our agent may be lost");
    words.next_step =
        "Check that the job runs there, and that the host can reach the broker's port.";
  } else if (words.culprits.empty()) {
    wording.AddEvidence("{} may be waiting for another rank, unseen",
                        Verb(ranks, "it", "some of them"));
  }
}

}  // namespace hangscope
