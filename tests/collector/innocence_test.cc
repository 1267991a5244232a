// Random jobs, a random fault and random gaps in the evidence: no innocent rank is ever blamed.
// Job N comes from seed N. HANGSCOPE_TEST_JOBS sets how many are tried.
#include <random>

#include "collector/report/diagnosis_report.h"
#include "tests/collector/simulated_snapshot.h"

namespace hangscope::simulator {
namespace {

class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  // From 0 to count - 1, the same with every standard library.
  int Below(size_t count) { return static_cast<int>(engine_() % count); }
  bool OneIn(int count) { return Below(count) == 0; }
  RankSet Some(Rank world_size, int one_in) {
    RankSet ranks;
    for (Rank rank = 0; rank < world_size; ++rank) {
      if (OneIn(one_in)) ranks.Add(rank);
    }
    return ranks;
  }

 private:
  std::mt19937 engine_;
};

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

struct Trial {
  Simulation simulation;
  Scenario scenario;
  Gaps gaps;
};

std::optional<Trial> RandomTrial(int seed) {
  Dice dice(seed);
  Schedule schedule = dice.OneIn(3) ? MeshSchedule(2 + 2 * dice.Below(32)) : RandomSchedule(dice);
  const Rank ranks = schedule.WorldSize();
  Scenario scenario{.fault = static_cast<Fault>(dice.Below(kFaultNames.size())),
                    .culprit = dice.Below(ranks),
                    .step = dice.Below(12),
                    .run_ahead = dice.OneIn(2) ? dice.Below(6) : 0,
                    .ring_size = dice.OneIn(3) ? 8 + dice.Below(40) : 2000,
                    .start_ns = kStartNs};
  scenario.operation = dice.Below(schedule.step[scenario.culprit].size());
  const auto lost = [&] {
    return dice.OneIn(3) ? dice.Some(ranks, 2 + dice.Below(ranks)) : RankSet();
  };
  Gaps gaps{lost(), lost(), lost()};
  try {
    Simulation simulation(std::move(schedule), scenario);
    // A culprit that waits only for lost ranks leaves the very evidence that their loss alone
    // would.
    if (scenario.fault == Fault::kStalled || scenario.fault == Fault::kCycle) {
      const RankSet peer{simulation.PeersOfTheFault().First()};
      gaps.unheard = gaps.unheard - peer;
      gaps.without_records = gaps.without_records - peer;
    }
    if (scenario.fault == Fault::kSilent) gaps.unheard.Add(scenario.culprit);
    return Trial{std::move(simulation), scenario, gaps};
  } catch (const Error&) {
    return std::nullopt;  // The fault does not fit this schedule.
  }
}

int JobCount() {
  const char* count = std::getenv("HANGSCOPE_TEST_JOBS");
  return count == nullptr ? 3000 : std::stoi(count);
}

void ExpectNoInnocentBlamed(Snapshot (*take)(const Simulation&, const Gaps&),
                            int least_percent_named) {
  int faulty = 0;
  int named = 0;
  for (int seed = 0; seed < JobCount(); ++seed) {
    const auto trial = RandomTrial(seed);
    if (!trial) continue;
    const auto [fault, culprit] = std::pair(trial->scenario.fault, trial->scenario.culprit);

    const RankSet guilty = fault == Fault::kNone ? RankSet() : RankSet{culprit};
    const Diagnosis diagnosis = Diagnose(take(trial->simulation, trial->gaps));
    EXPECT_THAT(Blamed(diagnosis) - guilty, IsEmpty())
        << "seed " << seed << ", fault " << static_cast<int>(fault) << " at rank " << culprit
        << ", unheard " << trial->gaps.unheard.ToString() << ", without records "
        << trial->gaps.without_records.ToString() << ", without stacks "
        << trial->gaps.without_stacks.ToString() << "\n"
        << DiagnosisText(diagnosis);
    faulty += static_cast<int>(guilty.size());
    named += static_cast<int>((Blamed(diagnosis) & guilty).size());
  }
  // Blaming nobody at all must not pass.
  EXPECT_GE(100 * named / faulty, least_percent_named);
}

TEST(Innocence, HoldsForLiveJobs) {
  ExpectNoInnocentBlamed(LiveSnapshot, 60);
}

TEST(Innocence, HoldsForSavedDumps) {
  ExpectNoInnocentBlamed(SavedSnapshot, 40);
}

TEST(Innocence, WithNoGapsTheCulpritIsNamedOrIsAmongTheSuspects) {
  for (int seed = 0; seed < JobCount(); ++seed) {
    const auto trial = RandomTrial(seed);
    if (!trial || trial->scenario.ring_size < 2000) continue;
    const auto [fault, culprit] = std::pair(trial->scenario.fault, trial->scenario.culprit);
    // A straggler shows only where it is late for a collective, which not every schedule has.
    if (fault == Fault::kNone || fault == Fault::kStraggler) continue;
    const Gaps gaps{fault == Fault::kSilent ? RankSet{culprit} : RankSet()};
    const Diagnosis diagnosis = Diagnose(LiveSnapshot(trial->simulation, gaps));
    EXPECT_TRUE(std::ranges::any_of(diagnosis.findings,
                                    [&](const Finding& finding) {
                                      return finding.Implicated().Contains(trial->scenario.culprit);
                                    }))
        << "seed " << seed << ", fault " << static_cast<int>(fault) << " at rank " << culprit
        << "\n"
        << DiagnosisText(diagnosis);
  }
}

}  // namespace
}  // namespace hangscope::simulator
