#include "schemas/summary/step_finder.h"

#include <gmock/gmock.h>

#include "schemas/summary/spots.h"

namespace hangscope {
namespace {

// Calls reach the finder in small batches, as they do from a running rank.
class Steps : public testing::Test {
 protected:
  void Call(Beat::Kind kind, uint32_t call, float elements, double after_seconds = 0.002) {
    now_ns += static_cast<int64_t>(1e9 * after_seconds);
    batch.push_back({now_ns, call, static_cast<uint32_t>(elements) << 8, elements, kind,
                     std::exchange(missed, 0)});
    if (batch.size() == 3) Flush();
  }
  void Reduce(float elements, double after_seconds = 0.002) {
    Call(Beat::kReduction, 1, elements, after_seconds);
  }
  void Gather(float elements) { Call(Beat::kOther, 2, elements, 0.01); }
  void DdpStep() {
    Reduce(2e5, 0.1);
    for (int bucket = 0; bucket < 5; ++bucket) Reduce(6e6);
    Reduce(1e6);
  }
  void Flush() {
    for (const RoundEnd& end : finder.Add(std::exchange(batch, {}))) last_end_ns = end.time_ns;
  }
  int64_t Count() {
    Flush();
    return finder.Rounds();
  }

  StepFinder finder;
  std::vector<Beat> batch;
  int64_t now_ns = 1'800'000'000'000'000'000;
  int64_t last_end_ns = 0;
  uint32_t missed = 0;
};

TEST_F(Steps, AreNotDdpsBucketsNorItsLoggedLosses) {
  Reduce(312e5);  // Its first step has one bucket.
  for (int step = 2; step <= 95; ++step) {
    DdpStep();
    if (step % 10 == 0) Reduce(1);
  }
  EXPECT_EQ(Count(), 95);
  EXPECT_EQ(last_end_ns, now_ns);
}

TEST_F(Steps, AreNotEqualBucketsThatComeInBursts) {
  for (int step = 0; step < 40; ++step) {
    Reduce(7e5, 0.2);
    Reduce(7e5);
  }
  EXPECT_EQ(Count(), 40);
}

TEST_F(Steps, AreNotTheStretchesBetweenFrequentEvaluations) {
  for (int step = 0; step < 50; ++step) Reduce(7e5, step % 5 == 0 ? 2 : 0.2);
  EXPECT_EQ(Count(), 50);
}

TEST_F(Steps, AreNotLayersNorTheBatchesOfALongEvaluation) {
  for (int epoch = 0; epoch < 5; ++epoch) {
    for (int step = 0; step < 20; ++step) {
      for (int layer = 0; layer < 12; ++layer) Gather(1e6);
      for (int layer = 0; layer < 12; ++layer) {
        Gather(1e6);
        Reduce(1e6);
      }
      Reduce(4e6);
    }
    for (int layer = 0; layer < 40 * 12; ++layer) Gather(1e6);
  }
  EXPECT_EQ(Count(), 100);
}

TEST_F(Steps, AreFoundWhereSizesFollowTheBatch) {
  for (int step = 0; step < 50; ++step) {
    for (int layer = 0; layer < 8; ++layer)
      Reduce(static_cast<float>(5000 + step * step % 997), layer == 0 ? 0.01 : 0.002);
    Call(Beat::kReduction, 3, 1e6);
  }
  EXPECT_EQ(Count(), 50);
}

TEST_F(Steps, AreFoundInAPipelinesTransfers) {
  for (int step = 0; step < 30; ++step) {
    for (const uint32_t direction : {4, 5}) {
      for (int micro_batch = 0; micro_batch < 6; ++micro_batch) Call(Beat::kTransfer, direction, 0);
    }
  }
  EXPECT_THAT(Count(), testing::AnyOf(29, 30));
}

TEST_F(Steps, AreNeitherAPipelinesMicroBatchesNorItsLoggedLosses) {
  for (int step = 1; step <= 60; ++step) {
    for (const uint32_t direction : {4, 5}) {
      for (int micro_batch = 0; micro_batch < 12; ++micro_batch)
        Call(Beat::kTransfer, direction, 0);
    }
    if (step % 5 == 0) Reduce(1);
  }
  EXPECT_THAT(Count(), testing::AnyOf(59, 60));
}

TEST_F(Steps, AreNotThoseOfAnEvaluationThatOutlastsTheTraining) {
  for (int step = 0; step < 100; ++step) DdpStep();
  for (int i = 0; i < 300; ++i) Reduce(5000, 0.1);
  EXPECT_EQ(Count(), 100);
  for (int step = 0; step < 90; ++step) DdpStep();
  EXPECT_EQ(Count(), 190);
}

TEST_F(Steps, ThatWentUnseenAreCounted) {
  for (int step = 0; step < 40; ++step) {
    if (step == 20) missed = 7 * 1000;
    DdpStep();
  }
  EXPECT_EQ(Count(), 1040);
}

TEST_F(Steps, GoOnUnderANewPattern) {
  for (int step = 0; step < 2000; ++step) DdpStep();
  const uint32_t before = finder.PatternId();
  for (int step = 0; step < 4000; ++step) Reduce(7e4, 0.2);
  EXPECT_THAT(Count(), testing::AllOf(testing::Gt(5900), testing::Le(6000)));
  EXPECT_NE(finder.PatternId(), before);
}

TEST(OptimizerTurns, ShowAccumulationAndChanceDoesNot) {
  const auto rounds_per_step = [](std::initializer_list<int64_t> sampled) {
    OptimizerTurns turns;
    for (const int64_t rounds : sampled) turns.Saw(rounds);
    return turns.RoundsPerStep();
  };
  EXPECT_EQ(rounds_per_step({4, 12, 16, 28, 32, 40, 60, 64, 72, 76}), 4);
  EXPECT_EQ(rounds_per_step({4, 4, 4, 8, 8, 8, 12, 12, 12}), 4);
  EXPECT_EQ(rounds_per_step({4, 12, 16, 28, 32, 40, 60, 64, 72, 76, 78, 82}), 4);
  EXPECT_EQ(rounds_per_step({4, 12, 16, 28}), 1);
  EXPECT_EQ(rounds_per_step({4, 12, 16, 28, 32, 41, 60, 64, 72, 76}), 1);
}

TEST(Spots, HaveThePhaseOfTheirStack) {
  const auto in = [](const char* function, const std::string& file) {
    return Frame{function, "/env/lib/python3.12/site-packages/" + file, 1};
  };
  const auto own = [](const char* function) { return Frame{function, "/app/train.py", 1}; };
  const Frame module = in("_call_impl", "torch/nn/modules/module.py");
  const Frame backward = in("backward", "torch/autograd/__init__.py");
  const Frame optimizer = in("step", "torch/optim/adamw.py");
  const std::pair<Stack, Phase> cases[] = {
      {{module, own("train_and_evaluate")}, Phase::kForward},
      {{module, own("evaluate_actions")}, Phase::kForward},
      {{module, own("evaluate"), own("main")}, Phase::kEvaluation},
      {{module, in("checkpoint", "torch/utils/checkpoint.py"), own("main")}, Phase::kForward},
      {{module, backward, own("main")}, Phase::kBackward},
      {{module, optimizer, own("main")}, Phase::kForward},
      {{optimizer, own("main")}, Phase::kOptimizer},
      {{module, in("fetch", "torch/utils/data/_utils/fetch.py"), own("main")}, Phase::kInput},
      {{in("save", "torch/serialization.py"), own("main")}, Phase::kCheckpoint},
      {{own("thread_local"), own("main")}, Phase::kOther}};
  for (const auto& [stack, phase] : cases) EXPECT_EQ(SpotOf(stack, {}).phase, phase) << &stack;

  EXPECT_EQ(SpotOf({backward, own("main")}, {Rest::kOnFutex}).state, Spot::kWaiting);
  EXPECT_EQ(SpotOf({backward, own("main")}, {Rest::kOnFutex, false, true}).state, Spot::kRunning);
  EXPECT_EQ(SpotOf({own("main")}, {Rest::kOnFutex, true}).state, Spot::kWaiting);
  EXPECT_EQ(SpotOf({own("main")}, {Rest::kAsleep, true}).state, Spot::kBlocked);
}

}  // namespace
}  // namespace hangscope
