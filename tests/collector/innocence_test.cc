// Whatever the job, the fault and the gaps in the evidence, no innocent rank is ever blamed.
#include <numeric>

#include "collector/analysis/verdict/decide.h"
#include "tests/collector/random_jobs.h"

namespace hangscope::simulator {
namespace {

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
  const auto convicting = ExpectNoInnocentBlamed(true, 50);
  for (const auto& [kind, checks] : RequiredChecks())
    EXPECT_EQ(convicting.contains(kind), !IsBlameless(kind)) << static_cast<int>(kind);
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
