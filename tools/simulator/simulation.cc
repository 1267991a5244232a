#include "tools/simulator/simulation.h"

#include <algorithm>
#include <utility>

#include "schemas/payloads/unanswered.h"

namespace hangscope::simulator {
namespace {

constexpr int64_t kStepNs = 100'000'000;
constexpr int64_t kStragglerNs = 40'000'000;
constexpr int64_t kStepsBetweenPauses = 80;
constexpr int64_t kPauseNs = 2'000'000'000;

}  // namespace

Simulation::Simulation(Schedule schedule, const Scenario& scenario)
    : schedule_(std::move(schedule)), scenario_(scenario), stuck_(schedule_.step.size()) {
  for (int depth = 0; depth < scenario.outer_frames; ++depth)
    outer_frames_.push_back(
        InLibrary(fmt::format("call_{}", depth), "site-packages/trainer/loop.py", 1 + depth));
  if (Moves() || scenario.fault == Fault::kNeverJoined) return;
  PlaceFault();
  RunUntilStuck();
}

void Simulation::PlaceFault() {
  const std::vector<Operation>& step = schedule_.step[scenario_.culprit];
  const Fault fault = scenario_.fault;
  for (size_t index = scenario_.operation; index < step.size(); ++index) {
    fault_position_ = scenario_.step * std::ssize(step) + static_cast<int64_t>(index);
    Operation operation = step[index];
    const bool collective = operation.peer == kNoPeer;
    if (fault == Fault::kCycle) {
      // The next operation must need a rank that waits, at some remove, for this one.
      if (index + 1 == step.size() || step[index + 1].group == operation.group) continue;
      culprits_changes_ = {{fault_position_, step[index + 1]}, {fault_position_ + 1, operation}};
      RunUntilStuck();
      if (stuck_[scenario_.culprit].finished > fault_position_ + 1) continue;
    } else if (fault == Fault::kMismatch && collective) {
      Call other = schedule_.calls[operation.call];
      other.operation = "all_gather";
      operation.call = schedule_.calls.size();
      schedule_.calls.push_back(std::move(other));
      culprits_changes_ = {{fault_position_, operation}};
    } else if (!collective && (fault == Fault::kMismatch || fault == Fault::kStalled)) {
      continue;
    }
    return;
  }
  throw Error("this fault does not fit what rank {} does: choose another --culprit or --ranks",
              scenario_.culprit);
}

Operation Simulation::At(Rank rank, int64_t position) const {
  if (rank == scenario_.culprit && culprits_changes_.contains(position))
    return culprits_changes_.at(position);
  return schedule_.step[rank][position % Length(rank)];
}

void Simulation::RunUntilStuck() {
  constexpr int64_t kStepsPlayed = 4;
  const Fault fault = scenario_.fault;
  const bool halts =
      fault != Fault::kMismatch && fault != Fault::kCycle && fault != Fault::kStalled;
  // The ranks that wait in each collective or transfer.
  std::map<std::tuple<uint32_t, Rank, Rank>, std::vector<Rank>> rooms;
  std::vector<Rank> free;
  for (Rank rank = 0; rank < WorldSize(); ++rank) {
    stuck_[rank].entered = stuck_[rank].finished = scenario_.step * Length(rank);
    free.push_back(rank);
  }
  while (!free.empty()) {
    const Rank rank = free.back();
    free.pop_back();
    const int64_t position = stuck_[rank].finished;
    if (position == (scenario_.step + kStepsPlayed) * Length(rank)) continue;
    if (halts && rank == scenario_.culprit && position == fault_position_) continue;
    stuck_[rank].entered = position + 1;
    const Operation operation = At(rank, position);
    const bool sending = schedule_.calls[operation.call].operation == "send";
    auto& room = operation.peer == kNoPeer
                     ? rooms[{operation.group, kNoPeer, kNoPeer}]
                     : rooms[{operation.group, sending ? rank : operation.peer,
                              sending ? operation.peer : rank}];
    room.push_back(rank);
    if (room.size() <
        (operation.peer == kNoPeer ? schedule_.groups[operation.group].members.size() : 2))
      continue;
    const bool at_fault = std::ranges::count(room, scenario_.culprit) > 0 &&
                          stuck_[scenario_.culprit].finished == fault_position_;
    if (at_fault && fault == Fault::kMismatch) continue;
    for (const Rank member : std::exchange(room, {})) {
      if (at_fault && fault == Fault::kStalled && member == scenario_.culprit) continue;
      ++stuck_[member].finished;
      free.push_back(member);
    }
  }
  for (Rank rank = 0; rank < WorldSize(); ++rank) {
    Reach& reach = stuck_[rank];
    if (reach.entered == reach.finished) continue;
    reach.entered += scenario_.run_ahead;
    if (halts && rank == scenario_.culprit)
      reach.entered = std::min(reach.entered, fault_position_);
  }
}

int64_t Simulation::StepAt(int64_t now_ns) const {
  const int64_t elapsed = now_ns - scenario_.start_ns;
  if (!scenario_.pauses || elapsed < 0) return scenario_.step + elapsed / kStepNs;
  constexpr int64_t kPeriodNs = kStepsBetweenPauses * kStepNs + kPauseNs;
  return scenario_.step + elapsed / kPeriodNs * kStepsBetweenPauses +
         std::min(elapsed % kPeriodNs / kStepNs, kStepsBetweenPauses);
}

// A moving job's ranks issue a step's operations together, a straggler's later than the others.
int64_t Simulation::EnteredNs(Rank rank, int64_t position, bool late) const {
  const int64_t step = position / Length(rank) - scenario_.step;
  const int64_t pauses = scenario_.pauses && step > 0 ? step / kStepsBetweenPauses : 0;
  return scenario_.start_ns - (Moves() ? 0 : kStuckForNs) + step * kStepNs + pauses * kPauseNs +
         position % Length(rank) * 1000 + (late ? kStragglerNs : 0);
}

Simulation::Reach Simulation::ReachOf(Rank rank, int64_t now_ns) const {
  if (!Moves()) return stuck_[rank];
  const int64_t done = StepAt(now_ns) * Length(rank);
  return {done, done};
}

ProcessState Simulation::StateOf(Rank rank) const {
  if (rank != scenario_.culprit) return ProcessState::kAlive;
  return scenario_.fault == Fault::kStopped  ? ProcessState::kStopped
         : scenario_.fault == Fault::kExited ? ProcessState::kExited
                                             : ProcessState::kAlive;
}

RankSet Simulation::PeersOfTheFault() const {
  const Operation& operation =
      schedule_.step[scenario_.culprit][fault_position_ % Length(scenario_.culprit)];
  if (operation.peer != kNoPeer) return {operation.peer};
  return schedule_.groups[operation.group].members - RankSet{scenario_.culprit};
}

ProcessInfo Simulation::InfoOf(Rank rank) const {
  ProcessInfo info{.slot = rank,
                   .pid = 4000 + rank % 64,
                   .start_ticks = 1,
                   .python = true,
                   .memberships = {{rank, WorldSize(), "29500", "node00000", true}}};
  if (scenario_.fault == Fault::kFailed) {
    const bool first = rank == scenario_.culprit;
    const int64_t time_ns = scenario_.start_ns + (first ? 0 : kStepNs);
    const Exception exception = first ? Exception{"ValueError", "the loss is not finite"}
                                      : Exception{"DistBackendError", "NCCL error: remote exit"};
    info.ending = {
        .time_ns = time_ns, .cause_ns = time_ns, .exceptions = {exception}, .announced = true};
  }
  info.joined = scenario_.fault != Fault::kNeverJoined;
  info.idle = !Moves();
  info.state = StateOf(rank);
  return info;
}

Stack Simulation::StackOf(Rank rank, int64_t now_ns) const {
  Stack stack = InnerStackOf(rank, now_ns);
  stack.insert(stack.end(), outer_frames_.begin(), outer_frames_.end());
  return stack;
}

const Stack& Simulation::InnerStackOf(Rank rank, int64_t now_ns) const {
  static const Frame kModule = InTrainer("<module>", "train.py", 346);
  static const Stack kPreparing = {InTrainer("prepare_dataset", "data.py", 27),
                                   InTrainer("main", "train.py", 318), kModule};
  static const Stack kJoining = {
      InLibrary("init_process_group", "site-packages/torch/distributed/distributed_c10d.py", 1764),
      InTrainer("main", "train.py", 322), kModule};
  static const Stack kLingering = TrainingStack({InTrainer("augment", "data.py", 96)});
  static const Stack kTraining = TrainingStack({InTrainer("forward", "model.py", 88)});
  static const Stack kSaving = TrainingStack({InTrainer("save_checkpoint", "checkpoint.py", 41)});
  static const Stack kStarving =
      TrainingStack({InLibrary("wait", "threading.py", 355), InLibrary("get", "queue.py", 171),
                     InTrainer("next_batch", "data.py", 64)});
  const bool culprit = rank == scenario_.culprit;
  if (scenario_.fault == Fault::kNeverJoined) return culprit ? kPreparing : kJoining;
  if (Moves()) {
    const bool lingering =
        scenario_.fault == Fault::kStraggler && culprit && now_ns % kStepNs < kStragglerNs;
    return lingering ? kLingering : kTraining;
  }
  const auto [entered, finished] = stuck_[rank];
  if (entered > finished) return schedule_.sites[At(rank, finished).site];
  return scenario_.fault == Fault::kBusy ? kSaving : kStarving;
}

Activity Simulation::ActivityOf(Rank rank, int64_t now_ns) const {
  const int64_t elapsed = now_ns - scenario_.start_ns;
  const bool working = Moves() || (scenario_.fault == Fault::kBusy && rank == scenario_.culprit);
  const bool spinning = stuck_[rank].entered > stuck_[rank].finished;
  return {rank, now_ns, working || spinning ? elapsed : 0, working ? elapsed / 100'000 : 0};
}

RankCollectives Simulation::RecordsOf(Rank rank, const CollectivesQuery& query,
                                      int64_t now_ns) const {
  const ProcessInfo info = InfoOf(rank);
  if (!info.joined) throw Declined(Reason::kNotJoined, "it has not joined a process group");
  if (info.state == ProcessState::kExited)
    throw Declined(Reason::kExited, "the process has exited");
  if (info.state == ProcessState::kStopped)
    throw Error("the process is stopped, so it cannot give its records");

  const auto [entered, finished] = ReachOf(rank, now_ns);
  // Two steps hold every group's last finished collective.
  const int64_t wanted = query.recent == 0 ? scenario_.ring_size
                                           : query.recent + 2 * Length(rank) + entered - finished;
  const int64_t first = std::max<int64_t>(entered - std::min(wanted, scenario_.ring_size), 0);
  RankCollectives records{.rank = rank, .wrapped = first > 0, .taken_ns = now_ns};
  if (query.call_sites) records.sites = schedule_.sites;
  std::map<std::pair<uint32_t, bool>, int64_t> sequences;
  for (const Operation& operation : schedule_.step[rank])
    sequences[{operation.group, operation.peer != kNoPeer}] += first / Length(rank);
  std::map<uint32_t, uint32_t> groups;
  std::map<std::pair<uint32_t, Rank>, uint32_t> calls;
  for (int64_t position = first - first % Length(rank); position < entered; ++position) {
    const Operation operation = At(rank, position);
    const int64_t sequence = ++sequences[{operation.group, operation.peer != kNoPeer}];
    if (position < first) continue;
    const auto [group, new_group] = groups.try_emplace(operation.group, groups.size());
    if (new_group) records.groups.push_back(schedule_.groups[operation.group]);
    const auto [call, new_call] = calls.try_emplace({operation.call, operation.peer}, calls.size());
    if (new_call) records.calls.emplace_back(schedule_.calls[operation.call]).peer = operation.peer;
    const bool over = position < finished;
    const bool straggles = scenario_.fault == Fault::kStraggler;
    const int64_t entered_ns = EnteredNs(rank, position, straggles && rank == scenario_.culprit);
    records.records.push_back({group->second, call->second, sequence, entered_ns,
                               over ? Progress::kFinished : Progress::kEntered,
                               query.call_sites ? static_cast<int32_t>(operation.site) : kNoSite,
                               over ? EnteredNs(rank, position, straggles) : 0});
  }
  records.usual_pause_ns = UsualPause(records);
  if (query.recent > 0) KeepRecentRecords(records, query.recent);
  return records;
}

}  // namespace hangscope::simulator
