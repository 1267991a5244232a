// What a rank's own threads and helpers show: whom it waits on, and whether anything can wake it.
#include <algorithm>
#include <cmath>
#include <set>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

bool InCall(const StackGroup& group, std::initializer_list<std::string_view> calls) {
  return !group.states.empty() && std::ranges::count(calls, group.states.front().call) > 0;
}

// An idle worker waits in its own loop, and runs none of the user's code.
bool HasTask(const StackGroup& other) {
  return !other.note.empty() || InnermostUserFrame(other.frames);
}

const StackGroup& ThreadAt(const RankCloseUp& seen, uint32_t index) {
  return index == 0 ? seen.groups.front() : seen.others[index - 1];
}

bool AwaitsChildren(const StackGroup& thread) {
  return WaitsForChild(thread.frames) || InCall(thread, {"wait4", "waitid"});
}

// The agent's links, and those that the stacks show.
std::vector<Link> LinksFrom(const RankCloseUp& seen, uint32_t from) {
  std::vector<Link> links;
  for (const Link& link : seen.links) {
    if (link.from == from && (link.how != Link::kShares || HasTask(ThreadAt(seen, link.to))))
      links.push_back(link);
  }
  const StackGroup& waiter = ThreadAt(seen, from);
  const bool on_lock = from == 0 && InCall(waiter, {"futex", "restart_syscall"});
  const bool on_children = waiter.helper.empty() && AwaitsChildren(waiter);
  for (uint32_t to = 1; to <= seen.others.size(); ++to) {
    const StackGroup& other = ThreadAt(seen, to);
    if (!other.helper.empty()) {
      if (on_children && other.thread.empty() && HasTask(other))
        links.push_back({from, to, Link::kWorker});
    } else if (on_lock && !other.holding_lock.empty()) {
      links.push_back({from, to, Link::kHoldsLock});
    } else if (on_lock && !other.holding_gil.empty()) {
      links.push_back({from, to, Link::kHoldsGil});
    }
  }
  return links;
}

void FollowLinks(CloseUp& close_up) {
  constexpr size_t kMostFollowed = 4;
  const RankCloseUp& seen = *close_up.seen;
  // Sharing is the weakest evidence. Of several workers, one that runs or will wake is not stuck.
  const auto weakness = [&](const Link& link) {
    const auto& states = ThreadAt(seen, link.to).states;
    return std::tuple(link.how == Link::kShares, link.how,
                      !states.empty() && (states[0].state == kRunning || states[0].timer_seconds));
  };
  std::set<uint32_t> passed = {0};
  for (uint32_t at = 0; close_up.waits_on.size() < kMostFollowed;) {
    std::vector<Link> links = LinksFrom(seen, at);
    std::erase_if(links, [&](const Link& link) {
      return link.how >= Link::kShares && passed.contains(link.to);
    });
    if (links.empty()) return;
    const Link next = std::ranges::min(links, {}, weakness);
    if (!passed.insert(at = next.to).second) {
      close_up.loop = next.how;
      return;
    }
    close_up.waits_on.push_back(
        {ThreadAt(seen, at), next.how, InnermostUserFrame(ThreadAt(seen, at).frames)});
  }
}

// What the last thread of the chain does, the rank does.
void TakeOnLastThread(Rank rank, const AwaitedThread& last, double slow_limit, Facts& facts) {
  // We see no other thread's wakings. The monitor notices when a long sleep is renewed.
  constexpr double kLongSleepSeconds = 3;
  RankFacts& its = facts.ranks[rank];
  const StackGroup& thread = last.thread;
  if (!its.place->line)
    its.place = &(facts.places[&thread.frames] = {last.line, LibraryCall(thread.frames)});
  if (thread.helper.empty() && InCommunication(thread.frames)) {
    facts.elsewhere = facts.elsewhere - RankSet{rank};
    facts.communicating.no = facts.communicating.no - RankSet{rank};
    facts.joining_threads.Add(rank);
  }
  const bool timer = last.how != Link::kHoldsGil && !last.line &&
                     InCall(thread, {"futex"});  // as threading.Timer is
  if (last.how == Link::kShares || !(timer || InCall(thread, {"nanosleep", "clock_nanosleep"})))
    return;
  const double left = thread.states[0].timer_seconds.value_or(0);
  if (left < kLongSleepSeconds || left + its.still_seconds >= slow_limit ||
      (facts.history != nullptr && facts.history->polling.Contains(rank)))
    return;
  its.work.sleep_seconds = static_cast<float>(left);
  facts.working.Set({rank}, true);
}

bool OnPipeOrChild(const StackGroup& thread) {
  return InCall(thread, {"wait4", "waitid"}) ||
         (!thread.states.empty() && thread.states.front().target.kind == Resource::kPipe);
}

// Nothing but another thread or process can end its call. A timer beyond `horizon` is none.
bool Sleeps(const StackGroup& thread, double horizon) {
  if (thread.states.empty() || InCommunication(thread.frames)) return false;
  const ThreadState& state = thread.states.front();
  if (state.state == kStopped) return true;
  if (state.state != kSleeping) return false;
  if (state.timer_seconds) {
    return *state.timer_seconds > horizon && state.target.inode == 0 &&
           InCall(thread, {"futex", "nanosleep", "clock_nanosleep", "select", "pselect6"});
  }
  return OnPipeOrChild(thread) || InCall(thread, {"futex", "pause", "rt_sigsuspend"});
}

// Whether a wait for another process can only be for the rank's own children, and they all sleep.
bool HelpersSleep(const StackGroup& main, const std::vector<StackGroup>& others, double horizon) {
  const auto is_worker = [](const StackGroup& other) {
    return !other.helper.empty() && InDataLoader(other.frames) && HasTask(other);
  };
  const bool only_workers =
      InDataLoader(main.frames) && std::ranges::none_of(others, [&](const StackGroup& other) {
        return is_worker(other) && (OnPipeOrChild(other) || AwaitsOtherThreads(other.frames));
      });
  // Of a pipe that it has made itself, no outsider has the other end.
  const Resource& target = main.states.front().target;
  bool any = target.kind == Resource::kPipe && target.pid != 0 && !InMultiprocessing(main.frames);
  for (const StackGroup& other : others) {
    if (other.helper.empty() || !(only_workers ? is_worker(other) : HasTask(other))) continue;
    if (!Sleeps(other, horizon)) return false;
    any = true;
  }
  return any;
}

bool BlockedForGood(const StackGroup& main, const std::vector<StackGroup>& others, bool uploads,
                    double horizon) {
  // While a thread sleeps with the GIL, no other runs Python, whatever its timer says.
  const auto holder = std::ranges::find_if(others, [&](const StackGroup& other) {
    return other.helper.empty() && !other.holding_gil.empty() && Sleeps(other, horizon);
  });
  if (holder != others.end() && InCall(main, {"futex"})) return true;
  if (!main.holding_gil.empty() && InCall(main, {"futex"}) && Sleeps(main, horizon)) return true;

  // It polls for its workers, and gives up only if told to.
  const bool loads = InDataLoader(main.frames) && WaitsForChild(main.frames);
  if (!Sleeps(main, horizon) && !(loads && InCall(main, {"poll", "ppoll", "futex"}))) return false;
  // A thread that only sends yields no item, though the rank may well wait for it to finish.
  const bool only_a_logger = uploads && LibraryCall(main.frames) == "queue.get";
  const bool joins = AwaitsOtherThreads(main.frames);
  bool needs_process = WaitsForChild(main.frames) || OnPipeOrChild(main);
  for (const StackGroup& other : others) {
    const bool matters = !other.holding_lock.empty() ||
                         (!loads && !only_a_logger && MayWakeAnother(other.frames, joins));
    if (!other.helper.empty() || !matters) continue;
    if (!Sleeps(other, horizon)) return false;
    needs_process |= OnPipeOrChild(other) || InMultiprocessing(other.frames);
  }
  return !needs_process || HelpersSleep(main, others, horizon);
}

}  // namespace

void AddCloseUps(const Snapshot& snapshot, Facts& facts) {
  for (const RankCloseUp& seen : snapshot.close_ups) {
    if (seen.groups.empty() || !Overlap(seen.groups.front().ranks, facts.everyone)) continue;
    const StackGroup& main = seen.groups.front();
    const Rank rank = main.ranks.First();
    // It may have moved on since the last look.
    if (InnermostUserFrame(main.frames) != facts[rank].place->line) continue;
    CloseUp& close_up = facts.close_ups[rank] = {&seen};
    FollowLinks(close_up);
    close_up.awaits_children = AwaitsChildren(main);
    close_up.has_own_threads = std::ranges::any_of(seen.others, [](const StackGroup& other) {
      const bool idle = !HasTask(other) && Sleeps(other, HUGE_VAL) && !OnPipeOrChild(other);
      return other.helper.empty() && !idle && MayWakeAnother(other.frames, false);
    });
    // An actor that runs its calls on several threads can be woken by another call.
    const bool takes_calls = std::ranges::any_of(seen.others, [](const StackGroup& other) {
      return other.helper.empty() && AwaitsRayTasks(other.frames);
    });
    const auto blocked = [&](double horizon) {
      return !facts.stirring.Contains(rank) && !takes_calls &&
             BlockedForGood(main, seen.others, facts.reporting_out.Contains(rank), horizon);
    };
    close_up.blocked_for_good = blocked(snapshot.slow_limit_seconds.value_or(HUGE_VAL));
    close_up.blocked_untimed = close_up.blocked_for_good && blocked(HUGE_VAL);
    if (!close_up.waits_on.empty())
      TakeOnLastThread(rank, close_up.waits_on.back(), SlowLimitOf(snapshot), facts);
  }
}

}  // namespace hangscope
