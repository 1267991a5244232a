#include "collector/analysis/close_up.h"

#include <algorithm>

#include "collector/analysis/phrases.h"
#include "collector/analysis/sources/frames.h"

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

}  // namespace

bool WantsCloseUp(const Finding& finding) {
  return finding.where && (finding.kind == Kind::kAbsent || finding.kind == Kind::kBusy ||
                           finding.kind == Kind::kNeverJoined);
}

void AddCloseUp(const std::vector<StacksAnswer>& close_ups, Finding& finding) {
  if (!WantsCloseUp(finding)) return;
  for (const StacksAnswer& close_up : close_ups) {
    if (close_up.groups.empty()) continue;
    const StackGroup& main = close_up.groups.front();
    // It may have moved on since the last look.
    if (!main.ranks.Contains(finding.Implicated().First()) ||
        InnermostUserFrame(main.frames) != finding.where)
      continue;
    finding.waits_on = WaitedOn(main, close_up.others);
    for (const ThreadState& state : main.states) {
      if (state.state == kDiskWait ||
          (state.target.kind != Resource::kNone && finding.waits_on.empty()))
        finding.doing += "; " + Describe(state);
    }
    return;
  }
}

}  // namespace hangscope
