#include "tests/collector/random_jobs.h"

#include "collector/report/diagnosis_report.h"

namespace hangscope::simulator {
namespace {

// Overlapping groups, some with the same members, and one overall order of operations on them.
Schedule RandomSchedule(Dice& dice) {
  const Rank ranks = 2 + dice.Below(14);
  Schedule schedule = MeshSchedule(2);  // for its calls and their stacks
  schedule.groups = {{"0", "nccl", "", RankSet::FirstN(ranks)}};
  for (int left = dice.Below(8); left > 0; --left) {
    const RankSet members = dice.OneIn(5) ? schedule.groups.back().members : dice.Some(ranks, 3);
    if (members.size() > 1)
      schedule.groups.push_back({std::to_string(schedule.groups.size()), "nccl", "", members});
  }
  const auto call_named = [&](std::string_view operation) -> uint32_t {
    return std::ranges::find(schedule.calls, operation, &Call::operation) - schedule.calls.begin();
  };
  schedule.step.assign(ranks, {});
  const auto add = [&](Rank rank, uint32_t group, std::string_view operation, Rank peer) {
    schedule.step[rank].push_back({group, call_named(operation), call_named(operation), peer});
  };
  const int length = 1 + dice.Below(20);
  const int everyone_at = dice.Below(length);
  for (int i = 0; i < length; ++i) {
    const uint32_t group = i == everyone_at ? 0 : dice.Below(schedule.groups.size());
    const std::vector<Rank> members = schedule.groups[group].members.ToVector();
    const Rank from = members[dice.Below(members.size())];
    const Rank to = members[dice.Below(members.size())];
    if (i != everyone_at && from != to && dice.OneIn(3)) {
      add(from, group, "send", to);
      add(to, group, "recv", from);
    } else {
      for (const Rank member : members) add(member, group, "all_reduce", kNoPeer);
    }
  }
  return schedule;
}

}  // namespace

std::optional<Job> RandomJob(Dice& dice, Conditions conditions) {
  Schedule schedule = dice.OneIn(4) ? MeshSchedule(2 + 2 * dice.Below(16)) : RandomSchedule(dice);
  const Rank ranks = schedule.WorldSize();
  const bool gloo = dice.OneIn(3);
  const bool gaps_wanted = conditions.with_gaps;
  Scenario scenario{.fault = static_cast<Fault>(dice.Below(kFaultNames.size())),
                    .culprit = dice.Below(ranks),
                    .step = dice.Below(12),
                    .run_ahead = !gloo && dice.OneIn(2) ? dice.Below(6) : 0,
                    .ring_size = gaps_wanted && dice.OneIn(3) ? 8 + dice.Below(40) : 2000,
                    .start_ns = kStartNs};
  const auto [fault, culprit] = std::pair(scenario.fault, scenario.culprit);
  scenario.operation = dice.Below(schedule.step[culprit].size());
  const auto lost = [&] {
    return gaps_wanted && dice.OneIn(3) ? dice.Some(ranks, 2 + dice.Below(ranks)) : RankSet();
  };
  Gaps gaps{lost(), lost(), lost()};
  std::optional<Simulation> simulation;
  try {
    simulation.emplace(std::move(schedule), scenario);
  } catch (const Error&) {
    return std::nullopt;  // The fault does not fit this schedule.
  }
  // A culprit that waits only for lost ranks leaves the very evidence that their loss alone would.
  if (fault == Fault::kStalled || fault == Fault::kCycle) {
    const RankSet peer{simulation->PeersOfTheFault().First()};
    gaps.unheard = gaps.unheard - peer;
    gaps.without_records = gaps.without_records - peer;
  }
  if (fault == Fault::kSilent) gaps.unheard.Add(culprit);

  Job job{(conditions.live ? LiveSnapshot : SavedSnapshot)(*simulation, gaps),
          fault == Fault::kNone ? RankSet() : RankSet{culprit},
          fmt::format(
              "{} at {}, unheard {}, no records {}, no stacks {}",
              std::ranges::find(kFaultNames, fault, [](auto& one) { return one.second; })->first,
              culprit, gaps.unheard.ToString(), gaps.without_records.ToString(),
              gaps.without_stacks.ToString())};
  const auto sometimes = [&](bool applies, int one_in, const char* name, const auto& vary) {
    if (!applies || !dice.OneIn(one_in)) return;
    vary(job.snapshot);
    job.story += fmt::format(", {}", name);
  };
  sometimes(gloo, 1, "gloo", UseGloo);
  sometimes(!gloo, 3, "batches", BatchTransfers);
  if (!conditions.live) return job;
  // A host that only our bus has lost still answers a knock.
  if (fault != Fault::kSilent) job.snapshot.knocks = {{KnockAnswer{KnockAnswer::kAnswered}}};
  sometimes(gaps_wanted && conditions.may_lack_records, 6, "no records",
            [&](Snapshot& snapshot) { DropRecords(snapshot, RankSet::FirstN(ranks) - lost()); });
  sometimes(gaps_wanted && fault == Fault::kAbsent, 4, "a timeout",
            [&](Snapshot& snapshot) { TimeOut(snapshot, simulation->PeersOfTheFault().First()); });
  sometimes(gaps_wanted, 6, "a restart", [&](Snapshot& snapshot) {
    const Simulation before(FlatSchedule(ranks), {.fault = Fault::kNone, .start_ns = kStartNs});
    for (int look = dice.Below(3); look >= 0; --look) snapshot.looks[look] = LookAt(before, look);
  });
  return job;
}

// Each half has a fault of its own, or none.
static std::optional<Job> RandomPair(Dice& dice, Conditions conditions) {
  conditions.may_lack_records = false;
  const auto first = RandomJob(dice, conditions);
  const auto second = RandomJob(dice, conditions);
  if (!first || !second) return std::nullopt;
  Job job{Combined(first->snapshot, second->snapshot), first->guilty,
          first->story + "; then " + second->story};
  if (!second->guilty.empty()) job.guilty.Add(first->snapshot.world_size + second->guilty.First());
  return job;
}

std::optional<Job> JobOf(int seed, Conditions conditions) {
  Dice dice(seed);
  auto job = seed % 5 == 0 ? RandomPair(dice, conditions) : RandomJob(dice, conditions);
  if (job) job->story = fmt::format("seed {}: {}", seed, job->story);
  return job;
}

std::string Told(const Job& job) {
  const Verdict verdict = Judge(job.snapshot);
  return job.story + "\n" + DiagnosisText(InWords(job.snapshot, verdict)) +
         ExplanationText(Explain(verdict));
}

int JobCount() {
  const char* count = std::getenv("HANGSCOPE_TEST_JOBS");
  return count == nullptr ? 3000 : std::stoi(count);
}

}  // namespace hangscope::simulator
