// Random jobs, random faults and random gaps in the evidence: no innocent rank is ever blamed.
// Job N comes from seed N. HANGSCOPE_TEST_JOBS sets how many are tried.
#include <numeric>
#include <random>

#include "collector/analysis/verdict/decide.h"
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

struct Job {
  Snapshot snapshot;
  RankSet guilty;
  std::string story;
};

struct Conditions {
  bool live = true;
  bool with_gaps = true;
  bool may_lack_records = true;
};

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
std::optional<Job> RandomPair(Dice& dice, Conditions conditions) {
  conditions.may_lack_records = false;
  const auto first = RandomJob(dice, conditions);
  const auto second = RandomJob(dice, conditions);
  if (!first || !second) return std::nullopt;
  Job job{Combined(first->snapshot, second->snapshot), first->guilty,
          first->story + "; then " + second->story};
  if (!second->guilty.empty()) job.guilty.Add(first->snapshot.world_size + second->guilty.First());
  return job;
}

std::optional<Job> JobOf(int seed, Conditions conditions = {}) {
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

// Prints how often each rule fired, and returns the kinds that convicted.
std::set<Kind> ExpectNoInnocentBlamed(bool live, int least_percent_named) {
  std::map<Kind, std::array<int, 3>> tally;
  size_t jobs = 0;
  size_t faulty = 0;
  size_t named = 0;
  for (int seed = 0; std::cmp_less(jobs, JobCount()); ++seed) {
    const auto job = JobOf(seed, {.live = live});
    if (!job) continue;
    const Verdict verdict = Judge(job->snapshot);
    EXPECT_THAT(verdict.Culprits() - job->guilty, IsEmpty()) << Told(*job);
    for (const Ruling& ruling : verdict.rulings) ++tally[ruling.kind][0];
    for (const Finding& finding : verdict.findings) {
      ++tally[finding.kind][finding.culprits.empty() ? 1 : 2];
      EXPECT_TRUE(!finding.may_end || !job->guilty.empty()) << Told(*job);
    }
    ++jobs;
    faulty += job->guilty.size();
    named += (verdict.Culprits() & job->guilty).size();
  }
  fmt::print("{} jobs with {} faults, of which {} were pinned on their rank\n", jobs, faulty,
             named);
  std::set<Kind> convicting;
  for (const auto& [kind, counts] : tally) {
    fmt::print("  {:<13}{:>7} claims{:>7} with suspects{:>7} with culprits\n", NameOf(kind),
               counts[0], counts[1], counts[2]);
    if (counts[2] > 0) convicting.insert(kind);
  }
  // Blaming nobody at all must not pass.
  EXPECT_GE(100 * named / faulty, least_percent_named);
  return convicting;
}

TEST(Innocence, HoldsForLiveJobsUnderEveryRule) {
  EXPECT_EQ(ExpectNoInnocentBlamed(true, 50).size(), RequiredChecks().size());
}

TEST(Innocence, HoldsForSavedDumps) {
  ExpectNoInnocentBlamed(false, 35);
}

TEST(Innocence, WithNoGapsTheCulpritIsNamedOrIsAmongTheSuspects) {
  int findable = 0;
  int missed = 0;
  for (int seed = 0; seed < JobCount(); ++seed) {
    Dice dice(seed);
    const auto job = RandomJob(dice, {.with_gaps = false});
    // A straggler shows only where it is late for a collective, which not every schedule has.
    if (!job || job->guilty.empty() || job->story.starts_with("straggler")) continue;
    const Verdict verdict = Judge(job->snapshot);
    ++findable;
    missed += Within(job->guilty, verdict.Culprits()) ? 0 : 1;
    // A batch hides which of its transfers is the one that waits.
    if (job->story.ends_with("batches")) continue;
    // Real gloo fails a transfer whose peer is gone, so we take that for no wait.
    if (job->story.starts_with("exited") && job->story.ends_with("gloo")) continue;
    EXPECT_TRUE(Within(job->guilty, verdict.Implicated())) << seed << ": " << Told(*job);
  }
  fmt::print("{} findable culprits, of which {} were not convicted\n", findable, missed);
}

// Which ranks each finding is about, whatever the findings' order.
std::multiset<std::tuple<Kind, RankSet, RankSet, RankSet>> Outline(
    const Snapshot& snapshot, const std::vector<Rank>& numbers) {
  const auto renumbered = [&](const RankSet& set) {
    std::vector<Rank> ranks = set.ToVector();
    for (Rank& rank : ranks) rank = numbers[rank];
    return RankSet::Of(std::move(ranks));
  };
  std::multiset<std::tuple<Kind, RankSet, RankSet, RankSet>> outline;
  for (const Finding& one : Judge(snapshot).findings)
    outline.emplace(one.kind, renumbered(one.culprits), renumbered(one.suspects),
                    renumbered(one.waiting));
  return outline;
}

std::vector<Rank> Identity(Rank count) {
  std::vector<Rank> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// A ring goes by the ranks' order, so the numbers are turned or mirrored, and not shuffled.
TEST(Properties, RenumberingTheRanksRenumbersTheVerdict) {
  for (int seed = 0; seed < JobCount() / 3; ++seed) {
    const auto job = JobOf(seed);
    if (!job) continue;
    const std::vector<Rank> same = Identity(job->snapshot.world_size);
    std::vector<Rank> numbers = same;
    std::ranges::rotate(numbers, numbers.begin() + seed % std::ssize(numbers));
    if (seed % 2 == 0) std::ranges::reverse(numbers);
    Snapshot renumbered = job->snapshot;
    Renumber(renumbered, numbers);
    EXPECT_EQ(Outline(renumbered, same), Outline(job->snapshot, numbers)) << Told(*job);
  }
}

TEST(Properties, TheOrderOfGroupsAndOfAnswersChangesNothing) {
  for (int seed = 0; seed < JobCount() / 3; ++seed) {
    const auto job = JobOf(seed, {.live = seed % 2 == 0});
    if (!job) continue;
    Snapshot shuffled = job->snapshot;
    for (Look& look : shuffled.looks) {
      std::ranges::reverse(look.collectives);
      std::ranges::reverse(look.stacks);
      for (RankCollectives& rank : look.collectives) {
        std::ranges::reverse(rank.groups);
        for (ProcessGroup& group : rank.groups)
          std::ranges::for_each(group.name, [](char& c) { c ^= 7; });
        for (CollectiveRecord& record : rank.records)
          record.group = rank.groups.size() - 1 - record.group;
      }
    }
    const std::vector<Rank> same = Identity(shuffled.world_size);
    EXPECT_EQ(Outline(shuffled, same), Outline(job->snapshot, same)) << Told(*job);
  }
}

TEST(Properties, LessEvidenceNeverConvictsAnInnocentRank) {
  for (int seed = 0; seed < JobCount() / 3; ++seed) {
    auto job = JobOf(seed, {.with_gaps = false});
    if (!job) continue;
    Dice dice(seed);
    for (int round = 0; round < 6; ++round) {
      Look& look = job->snapshot.looks[dice.Below(job->snapshot.looks.size())];
      const auto thin = [&](auto& items) {
        std::erase_if(items, [&](auto&) { return dice.OneIn(4); });
      };
      round % 3 == 0   ? thin(look.collectives)
      : round % 3 == 1 ? thin(look.stacks)
                       : thin(look.activity);
      EXPECT_THAT(Judge(job->snapshot).Culprits() - job->guilty, IsEmpty()) << Told(*job);
    }
  }
}

}  // namespace
}  // namespace hangscope::simulator
