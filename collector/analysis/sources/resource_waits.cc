// Waits for a lock, a store's key or a socket, each of which needs whoever holds that.
#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

std::string_view HostOf(const Facts& facts, Rank rank) {
  return facts[rank].placed == nullptr ? std::string_view() : facts[rank].placed->host;
}

std::vector<Awaited> FindAwaited(const Look& look, const Facts& facts) {
  const RankSet still = facts.Present(facts.all_ranks) - facts.moving;
  std::map<std::tuple<Resource::Kind, std::string_view, int32_t, std::string_view>, Awaited> all;
  const auto add = [&](const ThreadState& state) {
    const Resource& target = state.target;
    for (const Rank rank : (state.ranks & still).ToVector()) {
      if (facts.waits.of_rank.Any(rank)) continue;
      Awaited& awaited =
          all[{target.kind, target.name, target.port, target.shared ? "" : HostOf(facts, rank)}];
      if (awaited.waiters.empty()) awaited.resource = target;
      awaited.waiters.Add(rank);
    }
  };
  for (const StackGroup& group : look.stacks) {
    for (const ThreadState& state : group.states) {
      if (state.target.IsLockOrKey()) add(state);
    }
  }
  for (const auto& [rank, close_up] : facts.close_ups) {
    const bool main = close_up.waits_on.empty();
    const StackGroup& last = close_up.Last();
    for (const ThreadState& state : last.states) {
      const bool socket = state.target.port != 0 && !InCommunication(last.frames) &&
                          !facts.working.yes.Contains(rank);
      if (socket || (!main && state.target.IsLockOrKey())) add(state);
    }
  }
  const auto values = std::views::values(all);
  return {values.begin(), values.end()};
}

// In how many of their numbers two keys of one form agree, as "done/2/0" and "done/2/5" do in one.
size_t Likeness(std::string_view one, std::string_view other) {
  const auto take_number = [](std::string_view& text) {
    text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(number.size());
    return number;
  };
  size_t equal = 0;
  while (!one.empty() && !other.empty()) equal += take_number(one) == take_number(other) ? 1 : 0;
  return equal;
}

void AddHolders(const Holdings& holdings, const Facts& facts, Awaited& awaited) {
  const Resource& resource = awaited.resource;
  const auto asked = std::ranges::find_if(holdings.asked, std::bind_front(&Resource::Is, resource));
  if (asked == holdings.asked.end()) return;
  const bool key = resource.kind == Resource::kStoreKey;
  const RankSet known = key ? facts.WorldsOf(awaited.waiters) : facts.everyone;
  size_t best = 0;
  RankSet once;
  RankSet twice;
  for (const Holding& holding : holdings.found) {
    if (holding.resource != asked - holdings.asked.begin() ||
        !(resource.shared || holding.host == HostOf(facts, awaited.waiters.First())) ||
        (key && (awaited.waiters.Contains(holding.rank) || !known.Contains(holding.rank))))
      continue;
    if (known.Contains(holding.rank))
      (once.Contains(holding.rank) ? twice : once).Add(holding.rank);
    const size_t likeness = key ? Likeness(holding.name, resource.name) : 0;
    if (likeness < best) continue;
    if (std::exchange(best, likeness) < likeness) awaited.holders = {};
    if (awaited.holders.empty()) awaited.holding = &holding;
    if (known.Contains(holding.rank)) awaited.holders.Add(holding.rank);
  }
  awaited.habitual = !awaited.holders.empty() && Within(awaited.holders, twice);
  // Another of its own threads has it, or it has only just got it.
  awaited.waiters = awaited.waiters - awaited.holders;
  awaited.unheld = awaited.holding == nullptr && resource.kind == Resource::kLockFile &&
                   !resource.shared && !Overlap(awaited.waiters, holdings.unanswered);
}

void CountOutsidersWork(const Awaited& awaited, Facts& facts) {
  if (!awaited.holders.empty() || awaited.holding == nullptr || !awaited.holding->working) return;
  for (const Rank rank : awaited.waiters.ToVector()) facts.ranks[rank].work.outsider = true;
  facts.working.Set(awaited.waiters, true);
}

// `needed` are the ranks that other waits need, and `free` those that are in no wait at all.
std::optional<Wait> WaitOf(const Awaited& awaited, const RankSet& needed, const RankSet& free,
                           const Facts& facts) {
  Wait wait{.type = Wait::kResource,
            .awaited = &awaited,
            .waiters = awaited.waiters,
            .missing = awaited.holders,
            .may_need_fewer = !awaited.resource.IsLock() || awaited.holders.size() > 1};
  const RankSet world = facts.WorldsOf(awaited.waiters);
  // An idle server's ranks wait on keys and sockets, and a spare one on its leader's lock.
  const bool holds_up = Overlap(awaited.waiters, needed);
  if (!awaited.resource.IsLock()) {
    if (wait.missing.empty() && awaited.resource.kind == Resource::kSocket) return std::nullopt;
    if (wait.missing.empty()) wait.missing = free & world;
    wait.opaque = wait.missing.empty();
    return holds_up ? std::optional(wait) : std::nullopt;
  }
  if (!wait.missing.empty())
    return holds_up || !Overlap(facts.moving, world | facts.WorldsOf(wait.missing))
               ? std::optional(wait)
               : std::nullopt;
  wait.opaque = !awaited.unheld && awaited.holding == nullptr;
  if (const RankSet at_work = free & facts.working.yes & world;
      wait.opaque && holds_up && !at_work.empty()) {
    wait.missing = at_work;
    wait.may_need_fewer = true;
  }
  // What no rank can release is the waiter's own trouble, unless the whole job shares it.
  return (holds_up ? wait.opaque : !Overlap(facts.working.yes, world)) ? std::optional(wait)
                                                                       : std::nullopt;
}

// Where most ranks poll for we know not what, and a few have strayed into a call of their own, the
// many may well be waiting for the few.
void DoubtPolls(Facts& facts) {
  const RankSet polling =
      facts.polling | (facts.history != nullptr ? facts.history->polling : RankSet());
  if (polling.empty()) return;
  for (const Wait& wait : facts.waits.all) {
    const RankSet absent = wait.missing & polling;
    if (!wait.waiters.empty() && absent.size() > wait.waiters.size() &&
        HabitOf(facts, wait.waiters.First()).Broken())
      facts.communicating.no = facts.communicating.no - absent;
  }
}

}  // namespace

void AddResourceWaits(const Snapshot& snapshot, Facts& facts) {
  if (!facts.compared && facts.failures.empty()) return;
  DoubtPolls(facts);
  facts.awaited = FindAwaited(snapshot.looks.back(), facts);
  if (facts.awaited.empty()) return;
  RankSet needed;
  RankSet free = facts.all_ranks - facts.exited;
  for (const Wait& wait : facts.waits.all) {
    if (wait.type != Wait::kRequest) needed |= wait.missing;
    free = free - wait.waiters;
  }
  for (Awaited& awaited : facts.awaited) {
    AddHolders(snapshot.holdings, facts, awaited);
    CountOutsidersWork(awaited, facts);
    if (awaited.resource.IsLockOrKey()) free = free - awaited.waiters;
    if (awaited.resource.IsLock()) needed |= awaited.holders;
  }
  for (const Awaited& awaited : facts.awaited) {
    auto wait = awaited.waiters.empty() ? std::nullopt : WaitOf(awaited, needed, free, facts);
    if (!wait) continue;
    for (const Rank rank : awaited.waiters.ToVector())
      wait->seconds = std::max(wait->seconds, facts[rank].still_seconds);
    facts.elsewhere = facts.elsewhere - awaited.waiters;
    uint64_t detail = 0;
    for (const uint8_t letter : awaited.resource.name) detail = 31 * detail + letter;
    AddWait(std::move(*wait), detail, facts);
  }
}

}  // namespace hangscope
