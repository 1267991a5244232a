#include "rank_agent/agent/processes/process_table.h"

#include <algorithm>
#include <set>

#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/rank_finder.h"

namespace hangscope {
namespace {

// Keeps the first, which ties it to its launcher's world, and the last two.
void AddMembership(std::vector<Membership>& list, Membership next, int64_t now_ns) {
  constexpr size_t kMostKept = 3;
  if (!list.empty()) {
    next.since_ns = list.back().since_ns;
    // After a restart of ours, its probe takes a moment to come back.
    if (next == list.back() || (list.back().stated && !next.stated)) return;
    // Its peers may be waiting for it to come back from a world of one.
    if (list.back().stated && list.back().size > 1 && next.size == 1) return;
    if (!next.stated) list.pop_back();
  }
  next.since_ns = now_ns;
  list.push_back(std::move(next));
  if (list.size() > kMostKept) list.erase(list.begin() + 1);
}

}  // namespace

ProcessInfo BasicInfo(pid_t pid, const Descendant& process) {
  return {.slot = process.slot,
          .pid = pid,
          .start_ticks = process.stat.start_ticks,
          .parent = process.stat.parent,
          .name = process.stat.name,
          .python = process.python,
          .state = process.stat.Stopped() ? ProcessState::kStopped : ProcessState::kAlive};
}

ProcessTable::ProcessTable(const AgentMemory& memory) {
  for (const ProcessInfo& info : memory.status.processes) {
    if (info.role == Role::kRank) rows_[info.slot].info = info;
  }
  for (const Traceback& traceback : memory.tracebacks) {
    for (const Slot slot : traceback.slots) rows_.at(slot).traceback = traceback.frames;
  }
}

void ProcessTable::Update(Descendants& processes, int64_t now_ns) {
  std::set<Slot> running;
  for (auto& [slot, row] : rows_) {
    const auto found = processes.find(row.info.pid);
    if (found != processes.end() && found->second.stat.start_ticks == row.info.start_ticks) {
      found->second.slot = slot;
      if (!found->second.stated && row.InForce().stated) {
        found->second.stated = row.InForce();
        found->second.stated->since_ns = 0;
      }
      running.insert(slot);
    } else if (!row.info.Exited()) {
      row.info.state = ProcessState::kExited;
      row.info.exited_ns = now_ns;
    }
  }
  const std::vector<pid_t> ranks = FindRanks(processes);
  for (const pid_t pid : ranks) {
    Describe(rows_[processes.at(pid).slot], pid, processes, now_ns);
    running.erase(processes.at(pid).slot);
  }
  // These live on, and were taken for ranks by mistake.
  for (const Slot slot : running) rows_.erase(slot);
  most_living_ = std::max(most_living_, ranks.size());
  ForgetOldExits();
}

void ProcessTable::Describe(LocalRank& row, pid_t pid, const Descendants& processes,
                            int64_t now_ns) {
  const Descendant& process = processes.at(pid);
  const ProcessInfo before = std::exchange(row.info, BasicInfo(pid, process));
  ProcessInfo& info = row.info;
  if (before.Exited() || (before.pid == pid && PausedByUs(pid, process.stat)))
    info.state = before.state;
  info.exited_ns = before.exited_ns;
  info.joined = before.joined;
  info.ending = before.ending;
  info.title = before.title;
  info.ray = before.ray;
  info.memberships = before.memberships;
  info.is_helper = process.helper_of != 0;
  // A helper's variables are its rank's.
  if (const auto inherited = InheritedMembership(process);
      inherited && info.memberships.empty() && !info.is_helper && !process.bystander)
    AddMembership(info.memberships, *inherited, now_ns);
  AddMembership(info.memberships, MembershipOf(process), now_ns);

  info.incarnation = std::max(before.incarnation, process.inherited.value_or(RankClaim{}).attempt);
  for (const auto& [slot, old] : rows_) {
    if (!old.info.Exited() || slot == info.slot || old.info.is_helper != info.is_helper ||
        old.InForce().rank != row.InForce().rank ||
        old.info.exited_ns > info.memberships.front().since_ns)
      continue;
    // A command that a script ran before the trainer was no incarnation of it.
    const int restarts = old.info.python == info.python ? 1 : 0;
    info.incarnation = std::max(info.incarnation, old.info.incarnation + restarts);
  }

  const auto parent = processes.find(process.stat.parent);
  row.scripted = parent != processes.end() && process.inherited &&
                 parent->second.inherited == process.inherited;
  row.helpers.clear();
  for (const auto& [other, descendant] : processes) {
    if (descendant.helper_of == pid) row.helpers.push_back(other);
  }
}

// Only a rank's latest exit in a world says anything, and old worlds are soon of no interest.
void ProcessTable::ForgetOldExits() {
  constexpr size_t kLeastKept = 32;
  std::vector<const LocalRank*> exited;
  for (const auto& [slot, row] : rows_) {
    if (row.info.Exited()) exited.push_back(&row);
  }
  std::ranges::sort(exited, std::greater(), [](const LocalRank* row) {
    return std::tuple(row->info.exited_ns, row->info.joined, row->info.slot);
  });
  std::set<std::tuple<Rank, Rank, std::string>> kept;
  for (const LocalRank* row : exited) {
    const Membership& its = row->InForce();
    if (kept.size() >= std::max(kLeastKept, 2 * most_living_) ||
        !kept.emplace(its.rank, its.size, its.store).second)
      rows_.erase(Slot{row->info.slot});
  }
}

AgentStatus ProcessTable::Status() const {
  AgentStatus status;
  for (const auto& [slot, row] : rows_) status.processes.push_back(row.info);
  return status;
}

std::vector<Traceback> ProcessTable::Tracebacks() const {
  std::vector<Traceback> tracebacks;
  for (const auto& [slot, row] : rows_) {
    if (row.traceback.empty() || !row.info.ending) continue;
    auto same = std::ranges::find(tracebacks, row.traceback, &Traceback::frames);
    if (same == tracebacks.end()) same = tracebacks.insert(same, {row.traceback});
    same->slots.push_back(slot);
  }
  return tracebacks;
}

}  // namespace hangscope
