// Plays a schedule with one fault in it, and says what each rank would answer. Operations block
// until every member has entered them, so the fault's wait spreads as in a real job.
// Once made, it may be read from any thread.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "schemas/payloads/processes.h"
#include "tools/simulator/schedule.h"

namespace hangscope::simulator {

enum class Fault {
  kNone,
  kAbsent,
  kBusy,
  kMismatch,
  kCycle,
  kStalled,
  kStopped,
  kExited,
  kSilent,
  kNeverJoined,
  kStraggler,
  kFailed
};

inline const std::map<std::string, Fault> kFaultNames = {
    {"none", Fault::kNone},           {"absent", Fault::kAbsent},
    {"busy", Fault::kBusy},           {"mismatch", Fault::kMismatch},
    {"cycle", Fault::kCycle},         {"stalled", Fault::kStalled},
    {"stopped", Fault::kStopped},     {"exited", Fault::kExited},
    {"silent", Fault::kSilent},       {"never_joined", Fault::kNeverJoined},
    {"straggler", Fault::kStraggler}, {"failed", Fault::kFailed}};

struct Scenario {
  Fault fault = Fault::kAbsent;
  Rank culprit = 0;
  // The fault strikes at the first fitting operation of this step, from this one on.
  int64_t step = 20;
  size_t operation = 0;
  // How many operations a rank issues past the one that it waits in, as under NCCL.
  int64_t run_ahead = 0;
  int64_t ring_size = 2000;
  int outer_frames = 0;
  // Wall time. A stuck job has been stuck for a while by then.
  int64_t start_ns = 0;
  bool pauses = false;  // a job that moves stands still for 2 s in every 10
};

// How long a stuck job has been stuck at its scenario's start.
inline constexpr int64_t kStuckForNs = 30'000'000'000;

class Simulation {
 public:
  // Positions count a rank's operations from the job's start.
  struct Reach {
    int64_t entered = 0;
    int64_t finished = 0;
    auto operator<=>(const Reach&) const = default;
  };

  // Throws Error if the culprit's step has no operation that the fault fits.
  Simulation(Schedule schedule, const Scenario& scenario);

  Rank WorldSize() const { return schedule_.WorldSize(); }
  // The others in the operation that the fault strikes.
  RankSet PeersOfTheFault() const;
  const Schedule& Plan() const { return schedule_; }
  Rank Culprit() const { return scenario_.culprit; }
  bool Moves() const {
    return scenario_.fault == Fault::kNone || scenario_.fault == Fault::kStraggler;
  }
  // The step that a moving job is in.
  int64_t StepAt(int64_t now_ns) const;
  // Whether the ranks have made no progress for a second.
  bool IdleAt(int64_t now_ns) const {
    return !Moves() || StepAt(now_ns) == StepAt(now_ns - 1'000'000'000);
  }
  Reach ReachOf(Rank rank, int64_t now_ns) const;
  ProcessState StateOf(Rank rank) const;
  bool GivesRecords(Rank rank) const {
    return scenario_.fault != Fault::kNeverJoined && StateOf(rank) == ProcessState::kAlive;
  }
  ProcessInfo InfoOf(Rank rank) const;
  Stack StackOf(Rank rank, int64_t now_ns) const;
  // Without the outer frames, which all ranks share. Equal ones are one object.
  const Stack& InnerStackOf(Rank rank, int64_t now_ns) const;
  Activity ActivityOf(Rank rank, int64_t now_ns) const;
  // Throws Error, with an agent's reason, if the rank can give none.
  RankCollectives RecordsOf(Rank rank, const CollectivesQuery& query, int64_t now_ns) const;

 private:
  void PlaceFault();
  void RunUntilStuck();
  Operation At(Rank rank, int64_t position) const;
  int64_t Length(Rank rank) const { return std::ssize(schedule_.step[rank]); }
  int64_t EnteredNs(Rank rank, int64_t position, bool late) const;

  Schedule schedule_;
  const Scenario scenario_;
  Stack outer_frames_;
  int64_t fault_position_ = 0;
  std::map<int64_t, Operation> culprits_changes_;
  std::vector<Reach> stuck_;
};

}  // namespace hangscope::simulator
