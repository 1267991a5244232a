// The words for what a rank waits for apart from its peers' calls: threads, helpers, locks and
// keys.
#include <algorithm>

#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

std::string WhoHolds(const Awaited& awaited) {
  const Holding* holding = awaited.holding;
  const Resource::Kind kind = awaited.resource.kind;
  if (kind == Resource::kStoreKey) {
    return awaited.holders.empty()
               ? "which has not come"
               : fmt::format(
                     "which has not come, though {} set {} before", Label(awaited.holders),
                     awaited.holders.size() == 1 ? Printable(holding->name) : "keys like it");
  }
  if (holding == nullptr) {
    return awaited.unheld ? "which no process holds"
                          : "whose holder is not among the processes that we see";
  }
  const std::string process = fmt::format("{} (pid {} on {})", Printable(holding->name),
                                          holding->pid, Printable(holding->host));
  if (awaited.holders.empty())
    return fmt::format("which {} holds, outside the job{}", process,
                       holding->working ? " and at work" : "");
  const std::string ranks =
      Label(awaited.holders) + (holding->name.empty() ? "" : "'s helper " + process);
  return kind == Resource::kSocket
             ? "whose other end is in " + ranks
             : fmt::format("which {} {}", ranks, Verb(awaited.holders, "holds", "hold"));
}

std::string Describe(const Awaited& awaited, const RankSet& waiters) {
  return fmt::format("{} {} for {}, {}", Label(waiters), Verb(waiters, "waits", "wait"),
                     Printable(NameOf(awaited.resource)), WhoHolds(awaited));
}

// For one that no rank holds.
std::string Advice(const Awaited& awaited) {
  if (awaited.resource.kind == Resource::kStoreKey)
    return "Find the code that should set that key, and why it has not.";
  if (awaited.holding != nullptr)
    return awaited.holding->working ? "Wait if this is expected."
                                    : "End that process, if it is left from an earlier run.";
  return awaited.resource.kind == Resource::kLockFile
             ? "A run that was killed leaves such a file. Remove it, unless another job is using "
               "it."
             : "Look for its holder on other hosts, and among other users' processes.";
}

void AddLoop(const Wording& wording, Link::How how) {
  std::string& next_step = wording.words.next_step;
  if (how == Link::kForkedLock) {
    wording.AddEvidence(
        "no thread of that helper holds the lock: it was forked while a thread of the rank did");
    next_step = "Start workers by spawn or forkserver, or before any thread takes that lock.";
  } else if (how == Link::kOtherEnd) {
    wording.AddEvidence("only {} has the other end of that pipe, and it waits for the helper",
                        Label(wording.accused.First()));
    const auto& chain = wording.words.waits_on;
    const bool reads = !chain.empty() && std::ranges::count(chain.back().thread.states, "read",
                                                            &ThreadState::call) > 0;
    next_step = reads ? "Close the helper's input before waiting for it, as communicate() does."
                      : "Read the helper's output while it runs, as communicate() does, or send it "
                        "to a file.";
  } else if (how == Link::kHoldsLock) {
    wording.AddEvidence("{}",
                        wording.words.waits_on.empty()
                            ? "it waits for a lock that it holds itself"
                            : "that thread in turn waits for a lock that an earlier one holds");
    next_step = "Take the locks in one order, and none of them twice.";
  }
}

void AddDeadChildren(const Wording& wording, const CloseUp& close_up) {
  const RankFacts& its = wording.facts[wording.accused.First()];
  for (const auto& [pid, ending] : close_up.seen->dead_children) {
    const double age = its.row == nullptr || ending.time_ns == 0 ? 0 : its.AgeOf(ending.time_ns);
    // One that died before the rank's last collective cannot be what it waits for now.
    if (its.settled_ns != INT64_MAX && ending.time_ns != 0 && ending.time_ns < its.settled_ns)
      continue;
    wording.AddEvidence("its child, pid {}, {}{}", pid, Describe(ending),
                        age > 0 ? fmt::format(" {} ago", DescribeSeconds(age)) : "");
    wording.words.next_step =
        std::string("A dead worker's task is never answered. Find why it died") +
        (ending.signal == SIGKILL ? "; `dmesg` shows a lack of memory." : ".");
  }
}

}  // namespace

std::string_view HowWaitedOn(const AwaitedThread& other) {
  switch (other.how) {
    case Link::kHoldsLock:
    case Link::kHoldsGil:
      return "held by";
    case Link::kKeepsAlive:
      return "kept alive by";
    case Link::kEnd:
    case Link::kOtherEnd:
      return "waiting for";
    default:
      return "perhaps on";
  }
}

void AddCloseUp(const Wording& wording, Rank rank) {
  bool named = false;
  for (const Awaited& awaited : wording.facts.awaited) {
    const bool own = awaited.waiters.Contains(rank) && awaited.resource.IsLockOrKey();
    if (own) wording.words.next_step = Advice(awaited);
    if (!own && (!awaited.holders.Contains(rank) || awaited.waiters.empty())) continue;
    if (!std::exchange(named, true))
      wording.words.evidence.push_back(Describe(awaited, awaited.waiters));
  }
  const CloseUp* close_up = wording.facts.CloseUpOf(rank);
  if (close_up == nullptr) return;
  wording.words.waits_on = close_up->waits_on;
  for (const ThreadState& state : close_up->seen->groups.front().states) {
    if (state.state == kDiskWait ||
        (state.target.kind != Resource::kNone && close_up->waits_on.empty() && !named))
      wording.words.doing += "; " + Describe(state);
  }
  if (close_up->loop) AddLoop(wording, *close_up->loop);
  if (close_up->awaits_children && !close_up->loop) AddDeadChildren(wording, *close_up);
}

void AddRequests(const Wording& wording) {
  constexpr size_t kMostLinks = 3;
  const Facts& facts = wording.facts;
  const RankSet involved = wording.finding.waiting | wording.accused;
  RankSet told;
  size_t count = 0;
  for (const Wait& wait : facts.waits.all) {
    if (wait.type != Wait::kRequest || wait.need == Wait::kMayBeIdle || wait.awaited == nullptr ||
        !Overlap(wait.waiters, involved - told) || !Overlap(wait.missing, involved) ||
        ++count > kMostLinks)
      continue;
    told |= facts.WorldsOf(wait.waiters);
    const std::optional<Frame>& line = facts[wait.waiters.First()].place->line;
    wording.AddEvidence("{} {} for {}{}", Label(wait.waiters), Verb(wait.waiters, "waits", "wait"),
                        Printable(NameOf(wait.awaited->resource)),
                        line ? ", in " + Describe(*line) : "");
  }
  for (const Awaited& channel : facts.channels) {
    if (const Holding* other = channel.holding;
        other != nullptr && channel.holders.empty() && Overlap(channel.waiters, wording.accused)) {
      wording.AddEvidence(
          "the other end is in {} (pid {} on {}), a part of the job that we cannot read",
          Printable(other->name), other->pid, Printable(other->host));
      return;
    }
  }
}

void WordUnheld(const Wording& wording, const Awaited& awaited) {
  RankSet waiters;
  for (const size_t index : wording.finding.waits) {
    const Wait& wait = wording.WaitAt(index);
    if (wait.awaited != nullptr && wait.awaited->resource.name == awaited.resource.name)
      waiters |= wait.waiters;
  }
  wording.Summarise("{}", Describe(awaited, waiters));
  wording.words.next_step = Advice(awaited);
}

void Word(const Wording& wording, const ResourceDetail& detail) {
  const Awaited& awaited = *detail.awaited;
  const Wait& held = wording.WaitAt(detail.holders_wait);
  const RankSet holders = held.waiters & (awaited.holders.empty() ? held.waiters : awaited.holders);
  const std::string resource = Printable(NameOf(awaited.resource));
  if (awaited.resource.IsLock()) {
    wording.Summarise("{} {} in {} while {} {}, which {} {} for", wording.Name(holders),
                      Verb(holders, "waits", "wait"), Describe(held),
                      Verb(holders, "it holds", "they hold"), resource, Label(awaited.waiters),
                      Verb(awaited.waiters, "waits", "wait"));
    wording.words.next_step = "Release the lock before any call that waits for other ranks.";
  } else {
    wording.Summarise("{}, and {} {} in {}", Describe(awaited, awaited.waiters),
                      wording.Name(holders), Verb(holders, "waits", "wait"), Describe(held));
    wording.words.next_step =
        awaited.resource.kind == Resource::kStoreKey
            ? "Find why it has gone on without setting that key, or whether the key is wrong."
            : "Find why that rank has not answered; `--all-threads` shows its server.";
  }
  if (awaited.holding != nullptr && awaited.resource.IsLock() && !awaited.holding->name.empty())
    wording.words.evidence.push_back(Describe(awaited, awaited.waiters));
  std::ranges::move(
      DescribePlaces(wording.facts, awaited.waiters | (wording.words.where ? RankSet() : holders)),
      std::back_inserter(wording.words.evidence));
}

}  // namespace hangscope
