// Plays jobs to the agent's ledger, on a clock that the tests turn, and judges what it keeps.
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "collector/analysis/rules/rules.h"
#include "collector/analysis/sources/sources.h"
#include "collector/analysis/sources/spot_shares.h"
#include "collector/monitor/pace_news.h"
#include "rank_agent/agent/history/step_ledger.h"
#include "schemas/base/system.h"
#include "schemas/snapshot/snapshot_file.h"
#include "tests/collector/simulated_snapshot.h"

namespace hangscope::simulator {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

Spot SpotIn(const std::string& function, Phase phase = Phase::kOther,
            Spot::State state = Spot::kRunning) {
  return {phase, state, {function, "/app/train.py", 7}};
}

using Step = std::vector<std::pair<Spot, double>>;  // with the seconds spent there

Step Usual(double scale = 1, const Step& more = {}) {
  Step step = {{SpotIn("load"), 0.03 * scale}, {SpotIn("compute"), 0.07 * scale}};
  step.insert(step.end(), more.begin(), more.end());
  return step;
}

class PaceTest : public testing::Test {
 protected:
  void Take(const Step& step) {
    for (const auto& [spot, seconds] : step) {
      now += seconds * std::uniform_real_distribution(0.9, 1.1)(random);
      for (; next_sample < now;
           next_sample += gap * std::uniform_real_distribution(0.5, 1.5)(random))
        ledger.AddSample({NsOf(next_sample), gap, ledger.Intern(spot)});
    }
    const RoundEnd end{NsOf(now)};
    ledger.AddRounds({&end, 1}, 1, ++rounds);
  }

  // With a look at the trend every 10 s, as the watchdog takes.
  void Train(double seconds, const Step& step, float starved = 0, float foreign_cores = 0) {
    for (const double end = now + seconds; now < end;) {
      const double began = now;
      Take(step);
      const auto took = static_cast<float>(now - began);
      ledger.AddLoad(starved * took, foreign_cores * took);
      if (now >= next_look) Look();
    }
  }

  void Look() {
    next_look = now + 10;
    const std::vector<StepHistory> histories(2, ledger.Read(NsOf(now)));
    if (!news.OnTrends(TrendsOf(histories, {}), notices)) return;
    Snapshot snapshot =
        LiveSnapshot(Simulation(FlatSchedule(2), {.fault = Fault::kNone, .start_ns = kStartNs}));
    snapshot.steps = histories;
    snapshot.steps[1].rank = 1;
    for (const Finding& finding : Judge(snapshot).findings) {
      EXPECT_TRUE(finding.Implicated().empty() && !finding.may_end);
      if (news.Tell(finding)) told.push_back(finding);
    }
  }

  const SlowdownDetail& Slowdown() const { return std::get<SlowdownDetail>(told.at(0).detail); }
  static int64_t NsOf(double seconds) { return kStartNs + static_cast<int64_t>(1e9 * seconds); }

  StepLedger ledger{kStartNs};
  PaceNews news;
  std::minstd_rand random;
  double now = 0;
  float gap = 0.2F;  // between samples
  double next_sample = 0;
  double next_look = 0;
  int64_t rounds = 0;
  std::vector<Finding> told;
  std::vector<Notice> notices;
};

TEST_F(PaceTest, AFifthMoreIsToldOnceWithItsOnsetAndFunctionAndAgainAtItsEnd) {
  Train(3600, Usual());
  Train(50, Usual(1, {{SpotIn("decode"), 0.02}}));
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_NEAR(static_cast<double>(Slowdown().change.since_ns - kStartNs) / 1e9, 3600, 6);
  EXPECT_EQ(told[0].where.value_or(Frame()).function, "decode");
  EXPECT_NEAR(told[0].price, 1.0 / 6, 0.02);
  Train(600, Usual(1, {{SpotIn("decode"), 0.02}}));
  EXPECT_THAT(notices, IsEmpty());
  Train(40, Usual());
  EXPECT_THAT(told, SizeIs(1));
  EXPECT_THAT(notices, testing::ElementsAre(testing::Field(&Notice::type, Notice::kBackToSpeed)));
}

TEST_F(PaceTest, ARankThatIsSampledLessOftenIsKnownLessWell) {
  gap = 1;
  Train(100, Usual());
  const Spell spell = LatestSpellOf(ledger.Read(NsOf(now))).value_or(Spell());
  EXPECT_NEAR(spell.samples / spell.workload.seconds, 1, 0.2);
}

TEST_F(PaceTest, ACreepIsToldToo) {
  for (int minute = 0; minute < 120; ++minute)
    Train(60, Usual(1, {{SpotIn("leak"), minute * 5e-4}}));
  ASSERT_THAT(told, testing::Not(IsEmpty()));
  EXPECT_EQ(told[0].where.value_or(Frame()).function, "leak");
}

TEST_F(PaceTest, LongStepsSlowDownToo) {
  Train(300, Usual(200));
  Train(200, Usual(200, {{SpotIn("decode"), 5}}));
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_EQ(told[0].where.value_or(Frame()).function, "decode");
}

TEST_F(PaceTest, BreaksBriefDipsAndSlowEvaluationStepsAreNoSlowdown) {
  for (int epoch = 0; epoch < 10; ++epoch) {
    Train(100, Usual());
    Take(Usual(1, {{SpotIn("wait_for_disk"), 90}}));
    Train(60, Usual());
    Train(20, Usual(2));
    Train(60, Usual());
    Train(60, {{SpotIn("score", Phase::kEvaluation), 0.15}});
  }
  EXPECT_THAT(told, IsEmpty());
}

TEST_F(PaceTest, AHostThatRunsAheadHasThePaceOfItsGpu) {
  const auto train = [&](double seconds, double on_host, double on_gpu) {
    for (const double end = now + seconds; now < end;) {
      for (int step = 0; step < 19; ++step) Take({{SpotIn("launch"), on_host}});
      Take({{SpotIn("read_loss"), 20 * on_gpu - 19 * on_host}});
      if (now >= next_look) Look();
    }
  };
  train(60, 0.01, 0.1);
  train(60, 0.06, 0.1);
  EXPECT_THAT(told, IsEmpty());
  train(60, 0.06, 0.13);
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_NEAR(Slowdown().change.step_seconds_before, 0.1, 0.01);
}

TEST_F(PaceTest, CheckpointsInEveryStepAreNoSlowdownAndHideNone) {
  const Step saving = Usual(1, {{SpotIn("save", Phase::kCheckpoint), 0.04}});
  Train(60, Usual());
  Train(600, saving);
  EXPECT_THAT(told, IsEmpty());
  Train(60, Usual(1, {saving.back(), {SpotIn("decode"), 0.09}}));
  EXPECT_THAT(told, SizeIs(1));
}

TEST_F(PaceTest, ANeighbourIsNoFunction) {
  Train(60, Usual(), 0.01F, 0.1F);
  Train(60, Usual(1, {{SpotIn("compute"), 0.05}}), 0.3F, 1.1F);
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_EQ(Slowdown().cause, SlowdownDetail::kNeighbour);
  EXPECT_FALSE(told[0].where);
}

TEST_F(PaceTest, WhatComputesOnFewerCoresIsNoCause) {
  Train(600, {{SpotIn("sleep"), 0.05}, {SpotIn("compute"), 0.05}}, 0.2F);
  // It also waits for a peer, which is as short of cores.
  const Spot for_peer = SpotIn("reduce", Phase::kOther, Spot::kWaiting);
  Train(60, {{SpotIn("sleep"), 0.05}, {SpotIn("compute"), 0.2}, {for_peer, 0.06}}, 0.55F);
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_EQ(Slowdown().cause, SlowdownDetail::kCrowding);
  EXPECT_FALSE(told[0].where);
}

TEST_F(PaceTest, AHostThatWasAlwaysCrowdedHidesNoFunction) {
  Train(600, Usual(), 0.8F);
  Train(60, Usual(1, {{SpotIn("compute"), 0.01}, {SpotIn("decode"), 0.05}}), 0.8F);
  ASSERT_THAT(told, SizeIs(1));
  EXPECT_EQ(told[0].where.value_or(Frame()).function, "decode");
}

TEST_F(PaceTest, AHarmlessNeighbourHidesNoFunction) {
  Train(60, Usual());
  Train(60, Usual(1, {{SpotIn("decode"), 0.04}}), 0.01F, 4);
  EXPECT_EQ(Slowdown().cause, SlowdownDetail::kFunction);
}

TEST_F(PaceTest, LongerWaitsAreNoFunction) {
  Train(60, Usual());
  Train(60, Usual(1, {{SpotIn("compute", Phase::kBackward, Spot::kWaiting), 0.04}}));
  EXPECT_EQ(Slowdown().cause, SlowdownDetail::kCommunication);
}

TEST_F(PaceTest, AMonthTakesNoMoreRoomThanADay) {
  const auto size_after = [&](int days) {
    while (now < days * 86'400.0) {
      Step step(4, {Spot(), 0.01});
      for (auto& [spot, seconds] : step) spot = SpotIn("f" + std::to_string(random() % 2000));
      Take(step);
      now = next_sample = now + 20;
    }
    return ledger.Read(NsOf(now));
  };
  const StepHistory day = size_after(1);
  const StepHistory month = size_after(30);
  EXPECT_EQ(month.spans.size(), day.spans.size());
  EXPECT_LE(month.recent.spots.size(), StepLedger::kMostSpots + 4 * kPhaseCount);
  for (const StepSpan& span : month.spans)
    EXPECT_LE(span.times.size(), StepLedger::kMostSpotsInSpan + 1);
  EXPECT_EQ(month.spans.front().begin_ns, day.spans.front().begin_ns);
  EXPECT_LT(month.spans.end()[-3].Seconds(), 25);
  EXPECT_EQ(month.step, rounds);
}

TEST(Stragglers, OfTwoLateRanksOneThatMayWaitForTheOtherIsNotConvicted) {
  const Snapshot snapshot =
      LiveSnapshot(Simulation(FlatSchedule(4), {.fault = Fault::kNone, .start_ns = kStartNs}));
  const auto claim_if_second_is = [&](Spot::State state) {
    const auto facts = ReadFacts(snapshot);
    facts->late[1] = facts->late[2] = {20, 0.1, 4, 0.5, facts->all_ranks};
    facts->glimpses[1] = {10, {{SpotIn("fetch", Phase::kOther, Spot::kBlocked), 0.5}}};
    facts->glimpses[2] = {10, {{SpotIn("score", Phase::kOther, state), 0.5}}};
    ExplainLateness(*facts);
    const Claim claim = FindStragglers(*facts, WaitGraph(*facts)).at(0);
    return std::pair(claim.accused, claim.answers.at(Check::kSingledOut));
  };
  EXPECT_EQ(claim_if_second_is(Spot::kRunning), std::pair(RankSet{2}, Truth::kYes));
  EXPECT_EQ(claim_if_second_is(Spot::kBlocked), std::pair(RankSet{1, 2}, Truth::kUnknown));
}

TEST(Stragglers, OneCheckpointAmongSmallDelaysMakesNone) {
  Snapshot snapshot = LiveSnapshot(
      Simulation(FlatSchedule(4), {.fault = Fault::kNone, .ring_size = 100, .start_ns = kStartNs}));
  for (RankCollectives& rank : snapshot.looks.back().collectives) {
    const int64_t saving = rank.records.back().sequence - 20;
    for (CollectiveRecord& record : rank.records) {
      const bool late = rank.rank == 2;
      if (record.sequence < saving || (record.sequence == saving && !late))
        MoveBack(record, 900'000'000);
      if (record.sequence % 3 == 0 && !late) MoveBack(record, 15'000'000);
    }
  }
  UseGloo(snapshot);
  EXPECT_THAT(Judge(snapshot).findings, IsEmpty());
}

// In how many of a month's spells of 40 s a rule finds something, where ranks truly work so much.
int SpellsWithFindings(const Pipeline& pipeline, const std::vector<double>& works) {
  constexpr int kSamples = 160;
  Facts facts;
  facts.compared = true;
  facts.pipelines = {pipeline};
  const WaitGraph graph(facts);
  std::mt19937 random;
  int found = 0;
  for (int spell = 0; spell < 65'000; ++spell) {
    for (Rank rank = 0; rank < std::ssize(works); ++rank) {
      const double waits = std::binomial_distribution(kSamples, 1 - works[rank])(random);
      Workload& workload = facts.workloads[rank];
      workload.spots = {{{.state = Spot::kWaiting}, waits / kSamples}};
      AddUp(kSamples, workload);
    }
    found += FindSlowReplica(facts) || !FindHeavyStages(facts, graph).empty() ? 1 : 0;
  }
  return found;
}

TEST(SampledPipelines, ChanceMakesNoHeavyStageOrSlowReplicaInAMonth) {
  EXPECT_EQ(SpellsWithFindings({{0}, {1}, {2}, {3}}, {0.55, 0.55, 0.55, 0.55}), 0);
  EXPECT_EQ(SpellsWithFindings({{0, 1}, {2, 3}}, {0.6, 0.6, 0.6, 0.6}), 0);
}

TEST(SampledPipelines, HalfAsMuchWorkAgainIsFoundInNearlyEverySpell) {
  EXPECT_GT(SpellsWithFindings({{0}, {1}, {2}, {3}}, {0.62, 0.62, 0.62, 0.93}), 60'000);
  EXPECT_GT(SpellsWithFindings({{0, 1}, {2, 3}}, {0.62, 0.62, 0.62, 0.93}), 60'000);
}

// Each holds the last minutes of a run as they were first written, and the rest thinned.
TEST(RecordedRuns, NoMomentOfHalfAnHourOfHealthyTrainingShowsASlowdown) {
  size_t moments = 0;
  for (const auto& file : std::filesystem::directory_iterator(HEALTHY_RUNS)) {
    Snapshot snapshot = ReadSnapshotFile(ReadFile(file.path(), 1 << 24).value());
    EXPECT_THAT(Judge(snapshot).findings, IsEmpty()) << file;
    for (StepHistory& history : snapshot.steps) {
      for (; !history.spans.empty(); history.spans.pop_back(), ++moments) {
        history.taken_ns = history.last_round_ns = history.spans.back().end_ns;
        EXPECT_FALSE(TrendsOf({&history, 1}, {}).at(0).slowdown) << file << history.spans.size();
      }
    }
  }
  EXPECT_GT(moments, 1000);
}

}  // namespace
}  // namespace hangscope::simulator
