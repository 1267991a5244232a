// What a rank's own threads and helpers show: whom it waits on, and whether anything can wake it.
#include <algorithm>
#include <cmath>

#include "collector/analysis/sources/frames.h"
#include "collector/analysis/sources/sources.h"

namespace hangscope {
namespace {

constexpr size_t kMostShown = 2;

bool InCall(const StackGroup& group, std::initializer_list<std::string_view> calls) {
  return !group.states.empty() && std::ranges::count(calls, group.states.front().call) > 0;
}

// An idle worker waits in its own loop, and runs none of the user's code.
bool HasTask(const StackGroup& other) {
  return !other.note.empty() || InnermostUserFrame(other.frames);
}

std::vector<StackGroup> WaitedOn(const StackGroup& main, const std::vector<StackGroup>& others) {
  const auto those = [&](const auto& test) {
    std::vector<StackGroup> found;
    for (const StackGroup& other : others) {
      if (found.size() < kMostShown && test(other)) found.push_back(other);
    }
    return found;
  };
  const bool on_lock = InCall(main, {"futex", "restart_syscall"});
  auto found = those([&](const StackGroup& other) {
    return on_lock && other.helper.empty() && !other.holding_lock.empty();
  });
  if (found.empty() && (WaitsForChild(main.frames) || InCall(main, {"wait4", "waitid"}))) {
    found = those([](const StackGroup& other) {
      return !other.helper.empty() && other.thread.empty() && HasTask(other);
    });
  }
  // Python's locks and queues do not say who will release them. The GIL's holder comes first.
  for (const bool with_gil : {true, false}) {
    if (!found.empty() || !on_lock) break;
    found = those([&](const StackGroup& other) {
      return other.helper.empty() && (with_gil ? !other.holding_gil.empty() : HasTask(other));
    });
  }
  return found;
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
  for (const StacksAnswer& close_up : snapshot.close_ups) {
    if (close_up.groups.empty() || !Overlap(close_up.groups.front().ranks, facts.world)) continue;
    const StackGroup& main = close_up.groups.front();
    const Rank rank = main.ranks.First();
    // It may have moved on since the last look.
    if (InnermostUserFrame(main.frames) != facts[rank].place->line) continue;
    facts.close_ups[rank] = {
        main.states, WaitedOn(main, close_up.others),
        !facts.stirring.Contains(rank) &&
            BlockedForGood(main, close_up.others, facts.reporting_out.Contains(rank),
                           snapshot.slow_limit_seconds.value_or(HUGE_VAL))};
  }
}

}  // namespace hangscope
