#include "collector/gather/logs/logged_timeouts.h"

#include <algorithm>

namespace hangscope {
namespace {

constexpr std::string_view kDefaultName = "default_pg";

using Members = std::map<Rank, const Speaker::Timeout*>;

// The log never lists a group's members, but they mostly lie a fixed stride apart.
RankSet GapsIn(const Members& members) {
  const auto& [first, firsts] = *members.begin();
  const auto& [last, lasts] = *members.rbegin();
  const Rank steps = lasts->rank_in_group - firsts->rank_in_group;
  if (steps <= 0 || firsts->rank_in_group < 0 || (last - first) % steps != 0) return {};
  const Rank stride = (last - first) / steps;
  const int64_t base = first - int64_t{firsts->rank_in_group} * stride;
  const bool regular = std::ranges::all_of(members, [&](const auto& one) {
    return one.first == base + int64_t{one.second->rank_in_group} * stride;
  });
  RankSet gaps;
  for (auto rank = static_cast<Rank>(base); regular && base >= 0 && rank < last; rank += stride) {
    if (!members.contains(rank)) gaps.Add(rank);
  }
  return gaps;
}

// Of the group's oldest operation. Members that made another call there than most are missing.
LoggedWait OldestWait(const std::string& group, const Members& members) {
  const int64_t sequence = std::ranges::min_element(members, {}, [](const auto& one) {
                             return one.second->sequence;
                           })->second->sequence;
  std::map<std::pair<std::string, int64_t>, RankSet> calls;
  RankSet all;
  for (const auto& [rank, timeout] : members) {
    if (timeout->sequence != sequence) continue;
    calls[{timeout->operation, timeout->operation == "ALLREDUCE" ? timeout->elements : 0}].Add(
        rank);
    all.Add(rank);
  }
  const auto& [call, most] =
      *std::ranges::max_element(calls, {}, [](const auto& one) { return one.second.size(); });
  const bool pairs = call.first == "SEND" || call.first == "RECV" || call.first == "COALESCED";
  const RankSet waiters = 2 * most.size() > all.size() && !pairs && !group.empty() ? most : all;
  return {call.first, sequence, group, waiters, all - waiters};
}

}  // namespace

std::vector<LoggedWait> WaitsOf(const Timeouts& timeouts, const RankSet& world) {
  std::map<std::pair<std::string, int64_t>, Members> groups;
  RankSet timed_out;
  for (const auto& [rank, timeout] : timeouts.by_rank) {
    // Sequence numbers compare only within one group.
    groups[{timeout.group, timeout.group.empty() ? timeout.sequence : 0}][rank] = &timeout;
    timed_out.Add(rank);
  }
  std::vector<LoggedWait> waits;
  for (const auto& [key, members] : groups) {
    LoggedWait wait = OldestWait(key.first, members);
    if (wait.group == kDefaultName || (groups.size() == 1 && wait.group.empty())) {
      RankSet inside;
      for (const auto& [rank, timeout] : members) inside.Add(rank);
      const RankSet outside = world - inside;
      RankSet silent = outside - timed_out - timeouts.cut_off;
      for (const auto& [rank, last] : timeouts.last_enqueued) {
        if (wait.group.empty() || !silent.Contains(rank)) continue;
        if (last < wait.sequence) wait.idle.Add(rank);
        silent = silent - RankSet{rank};
      }
      // A silent rank may merely have been killed before it could speak.
      const bool few = silent.size() <= std::max<size_t>(world.size() / 4, 1);
      wait.missing |= wait.idle | (outside & timed_out) | (few ? silent : RankSet());
      wait.complete = silent.empty() && !wait.group.empty() && !Overlap(outside, timeouts.cut_off);
    } else if (!wait.group.empty()) {
      wait.missing |= GapsIn(members) & world;
    }
    waits.push_back(std::move(wait));
  }
  // Of two that wait for each other, the one that has left its small group behind is the odd one.
  for (LoggedWait& wait : waits) {
    for (const LoggedWait& other : waits) {
      if (other.group != kDefaultName && &other != &wait && Overlap(wait.missing, other.waiters))
        wait.waiters = wait.waiters - other.missing;
    }
  }
  std::erase_if(waits, [](const LoggedWait& wait) { return wait.waiters.empty(); });
  return waits;
}

}  // namespace hangscope
