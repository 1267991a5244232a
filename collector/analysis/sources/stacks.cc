// What stacks say: where each rank is, whether it waits for others, and in a job without records
// the wait itself.
#include <algorithm>
#include <map>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

struct Reading {
  bool in_communication = false;
  bool in_device_wait = false;
  bool outside = false;
  bool may_wait_natively = false;
  bool joins_thread = false;
  const Place* place = nullptr;
};

Reading Read(const Stack& stack) {
  const bool outside = OutsideCommunication(stack);
  return {
      InCommunication(stack), InDeviceWait(stack), outside,
      !(outside && !AwaitsOtherThreads(stack)) && !InImport(stack) && !InInitProcessGroup(stack),
      JoinsThread(stack)};
}

// Of a rank that is not seen in communication: whether it may be in a wait that leaves no record.
bool MayWaitUnseen(const Facts& facts, Rank rank, const Reading& reading) {
  const RankFacts& its = facts[rank];
  const bool works = facts.working.yes.Contains(rank);
  // Its GPU may be in a collective of a CUDA graph, which PyTorch does not record.
  if (facts.spinning.Contains(rank) ||
      (!works && (facts.on_gpu.Contains(rank) || reading.in_device_wait)))
    return true;
  // A rank without the probe looks unjoined too.
  if (its.stance == nullptr)
    return its.stack == nullptr || facts.joined.Contains(rank) || !(works || reading.outside);
  // NCCL waits there for the subgroup's other members on its host.
  const Setup& setup = its.stance->setup;
  return (setup.call == Setup::kDestroy && setup.group != kDefaultGroup) ||
         (its.stance->unrecorded_transfers && its.stack == nullptr && !works);
}

// For how long all of these ranks have been seen to stay on one line.
double ParkedSeconds(const Snapshot& snapshot, const RankSet& ranks) {
  size_t since = snapshot.looks.size() - 1;
  while (since > 0 && Within(ranks, snapshot.looks[since].parked)) --since;
  return snapshot.looks.back().seconds - snapshot.looks[since].seconds;
}

// In a call of the job's own, which is a wait apart from the others'.
RankSet AwaitingKeys(const Look& look, const Facts& facts) {
  RankSet ranks;
  for (const StackGroup& group : look.stacks) {
    for (const ThreadState& state : group.states) {
      if (state.target.kind == Resource::kStoreKey) ranks |= state.ranks;
    }
  }
  return facts.Where(ranks, [](const RankFacts& its) { return its.place->call.empty(); });
}

// Those that are in another call than most.
RankSet OddOnesOut(const Facts& facts, const RankSet& ranks) {
  std::map<Stack, RankSet> alike;
  std::map<const Stack*, RankSet> by_stack;
  for (const Rank rank : ranks.ToVector()) by_stack[facts[rank].stack].Add(rank);
  for (const auto& [stack, some] : by_stack) {
    Stack frames = stack == nullptr ? Stack() : SteadyFrames(*stack);
    // Hosts may keep the code under different paths.
    for (Frame& frame : frames) frame.file.clear();
    alike[frames] |= some;
  }
  for (const auto& [stack, some] : alike) {
    if (2 * some.size() > ranks.size()) return ranks - some;
  }
  return {};
}

void AddWaitByStacks(const Snapshot& snapshot, const RankSet& world, Facts& facts) {
  const Look& look = snapshot.looks.back();
  const RankSet inside = ((facts.communicating.yes | facts.on_gpu) & world) - facts.stopped -
                         facts.moving - facts.unheard;
  Wait wait{.type = Wait::kByStacks, .waiters = (inside & look.parked) - AwaitingKeys(look, facts)};
  if (wait.waiters.empty()) return;

  // Two equal stacks do not show that a rank has stayed there.
  facts.working.no = facts.working.no - (world - look.parked);
  const RankSet seen =
      facts.Where(world, [](const RankFacts& its) { return its.stack; }) - (inside - look.sampled);
  wait.missing =
      ((seen | facts.exited | facts.stopped | (facts.unheard - facts.unreported)) & world) -
      wait.waiters;
  // One that is caught in a collective between other things is at work.
  facts.communicating.Set(wait.missing & (look.sampled - look.parked), false);
  // Ranks in different operations may well be waiting for each other.
  const std::string& call = facts[wait.waiters.First()].place->call;
  const bool one_operation = wait.waiters == facts.Where(wait.waiters, [&](const RankFacts& its) {
    return its.place->call == call;
  });
  wait.may_need_fewer =
      wait.missing.size() > 1 || (wait.missing | wait.waiters) != world || !one_operation;
  if (wait.missing.empty()) wait.odd = OddOnesOut(facts, wait.waiters);
  wait.may_be_work = !Overlap(wait.waiters, facts.communicating.yes);
  wait.may_be_queued = Within(wait.waiters, facts.on_gpu);
  wait.seconds = ParkedSeconds(snapshot, wait.waiters);
  const uint64_t detail = wait.waiters.size() << 32 | wait.waiters.First();
  AddWait(std::move(wait), detail, facts);
}

void AddWaitAtExit(const RankSet& world, Facts& facts) {
  const bool some_exited = Overlap(facts.exited, world);
  // A server may rightly run on in such a thread, but not once its job has begun to end.
  const RankSet living = facts.Present(world);
  const RankSet lingering = facts.Where(living, [&](const RankFacts& its) {
    return its.placed != nullptr && (its.placed->info.ending || some_exited) &&
           its.stack != nullptr && InShutdown(*its.stack);
  });
  if (lingering.empty() || lingering != living) return;
  const auto may_serve = [&](const auto& close_up) {
    return world.Contains(close_up.first) && !close_up.second.blocked_for_good;
  };
  if (!some_exited && std::ranges::any_of(facts.close_ups, may_serve)) return;
  facts.communicating.Set(lingering - facts.communicating.yes, false);
  AddWait({.type = Wait::kAtExit,
           .missing = lingering,
           .seconds = facts[lingering.First()].still_seconds},
          0, facts);
}

}  // namespace

void AddStacks(const Look& look, Facts& facts) {
  RankSet delegating;
  for (const StackGroup& group : look.stacks) {
    facts.on_gpu |= group.waiting_for_gpu & facts.all_ranks;
    if (!group.delegating.empty() && AwaitsOtherThreads(group.frames))
      delegating |= group.delegating;
  }
  // One that has only left its group may run on, and in a living job its present stack says more.
  const bool dying = std::ranges::any_of(
      look.directory, [](const auto& entry) { return entry.second.info.Failed(); });
  for (const StackGroup& group : look.tracebacks) {
    for (const Rank rank : (group.ranks & (dying ? facts.all_ranks : facts.exited)).ToVector())
      facts.ranks[rank].stack = &group.frames;
  }
  facts.working.no = facts.working.no - facts.on_gpu;

  std::map<const Stack*, Reading> readings = {{nullptr, {.place = &facts.places[nullptr]}}};
  for (Rank rank = 0; rank < std::ssize(facts.ranks); ++rank) {
    RankFacts& its = facts.ranks[rank];
    const auto [known, added] = readings.try_emplace(its.stack);
    if (added) {
      known->second = Read(*its.stack);
      known->second.place =
          &(facts.places[its.stack] = {InnermostUserFrame(*its.stack), LibraryCall(*its.stack)});
    }
    its.place = known->second.place;
    const Reading& reading = known->second;
    const bool waits = reading.in_communication || delegating.Contains(rank);
    if (!facts.recorded && reading.in_device_wait) facts.on_gpu.Add(rank);
    if (facts.moving.Contains(rank) || !(waits || MayWaitUnseen(facts, rank, reading))) {
      facts.communicating.no.Add(rank);
    } else if (waits) {
      facts.communicating.yes.Add(rank);
    }
    if (reading.joins_thread) facts.joining_threads.Add(rank);
    if (its.stack != nullptr && !waits && !reading.joins_thread && !facts.on_gpu.Contains(rank) &&
        (reading.outside || facts.working.yes.Contains(rank)))
      facts.elsewhere.Add(rank);
    if (reading.may_wait_natively && facts.compared && !facts.moving.Contains(rank))
      facts.standing.Add(rank);
  }
}

void AddWaitsByStacks(const Snapshot& snapshot, Facts& facts) {
  if (facts.recorded) return;
  for (const RankSet& world : facts.EachWorld()) {
    if (!AnyWaits(facts, world)) AddWaitByStacks(snapshot, world, facts);
  }
}

void AddWaitsAtExit(Facts& facts) {
  if (!facts.compared || !facts.failures.empty()) return;
  for (const RankSet& world : facts.EachWorld()) {
    if (!AnyWaits(facts, world) && !Overlap(facts.moving, world)) AddWaitAtExit(world, facts);
  }
}

}  // namespace hangscope
