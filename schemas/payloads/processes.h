// What an agent says of its processes. It knows what each one claims, and not which claim holds:
// collector/gather/live/placement.h settles that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/payloads/ending.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

// An agent's own number for a process. It never uses one twice.
using Slot = int64_t;

// A process's claim to a rank in a torch.distributed world, or in a launcher's.
struct Membership {
  Rank rank = 0;
  Rank size = 0;      // 0 if unknown
  std::string store;  // the port or the file at which the world meets; empty if unknown
  std::string host;   // the store's, as this process spells it
  // By the process itself, as it entered init_process_group. Else by its variables or its siblings.
  bool stated = false;
  int64_t since_ns = 0;  // when the agent learnt of it, on the host's wall clock
  HANGSCOPE_ROW(rank, size, store, host, stated, since_ns)
  bool operator==(const Membership&) const = default;
};

enum class ProcessState : uint8_t { kAlive = 0, kStopped = 1, kExited = 2 };

// A process that is no rank is a part of the job, if it may be waited for.
enum class Role : uint8_t { kRank, kProcess, kDriver, kActor, kTaskWorker, kRayNode };

// Of a Ray driver or worker.
struct RayIdentity {
  std::string cluster;
  std::string job;  // these two are ids, in hex
  std::string actor;
  std::string name;  // by which other jobs can call the actor; empty if it has none
  HANGSCOPE_ROW(cluster, job, actor, name)
  bool operator==(const RayIdentity&) const = default;
};

struct ProcessInfo {
  Slot slot = 0;
  int32_t pid = 0;
  uint64_t start_ticks = 0;
  int32_t parent = 0;
  std::string name;
  bool python = false;
  std::vector<Membership> memberships;  // oldest first; the last is in force
  int32_t incarnation = 0;              // how many processes have had its rank before it
  ProcessState state = ProcessState::kAlive;
  bool joined = false;        // it has joined a process group, and its probe has said so
  bool idle = false;          // no group's counters have moved in the last second
  bool pausing = false;       // within the time that it gave to expect_pause
  bool asked_to_end = false;  // its launcher has had a signal that accounts for any `ending`
  std::optional<Ending> ending;
  int64_t exited_ns = 0;    // when the agent found it gone, on the host's wall clock
  bool is_helper = false;   // of a rank in another world
  Role role = Role::kRank;  // a part's one membership holds only a time
  std::string title;        // its script, its actor's class, or what it calls itself
  std::optional<RayIdentity> ray;
  HANGSCOPE_ROW(slot, pid, start_ticks, parent, name, python, memberships, incarnation, state,
                joined, idle, pausing, asked_to_end, ending, exited_ns, is_helper, role, title, ray)
  bool operator==(const ProcessInfo&) const = default;

  bool Exited() const { return state == ProcessState::kExited; }
  // Commands that a script runs before the trainer pass for ranks, and may fail harmlessly.
  bool Failed() const {
    return ending && ending->Failed() && !asked_to_end &&
           (joined || (!memberships.empty() && memberships.back().size > 1));
  }
};

// Only ranks and parts, since the others come and go too often.
struct AgentStatus {
  std::vector<ProcessInfo> processes;
  std::vector<std::string> addresses;  // its host's, at which others can knock
  HANGSCOPE_ROW(processes, addresses)
  bool operator==(const AgentStatus&) const = default;
};

inline bool DifferOnlyInIdleness(const AgentStatus& one, AgentStatus other) {
  for (size_t i = 0; i < one.processes.size() && i < other.processes.size(); ++i)
    other.processes[i].idle = one.processes[i].idle;
  return one == other;
}

// Of uncaught exceptions.
struct Traceback {
  Stack frames;
  std::vector<Slot> slots;
  HANGSCOPE_ROW(frames, slots)
  bool operator==(const Traceback&) const = default;
};

struct OtherProcess {
  ProcessInfo info;
  Rank helper_of = -1;  // the rank that it runs under, if that was asked for
  HANGSCOPE_ROW(info, helper_of)
};

// The answer to `processes`: all of an agent's that were not asked for as ranks.
struct OtherProcesses {
  std::string host;
  std::vector<OtherProcess> processes;
  HANGSCOPE_ROW(host, processes)
};

// The argument of `terminate`.
struct TerminateQuery {
  bool spare_others = false;  // processes that are not targets belong to a job that goes on
  HANGSCOPE_ROW(spare_others)
};

// The answer to `ping`.
struct PingAnswer {
  std::string host;
  HANGSCOPE_MAP(host)
};

}  // namespace hangscope
