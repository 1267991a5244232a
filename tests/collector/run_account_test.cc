#include "collector/report/run_account.h"

#include <gtest/gtest.h>

namespace hangscope {
namespace {

enum : uint32_t { kLoad, kCompute, kWait, kSave, kEvaluate };

// After 5 s of start-up, 100 rounds take 80 s of 100. The last ends 4 s before the run.
StepHistory HistoryWith(std::vector<SpotTime> times) {
  constexpr int64_t kSecond = 1'000'000'000;
  return {.started_ns = kSecond,
          .taken_ns = 106 * kSecond,
          .last_round_ns = 102 * kSecond,
          .spans = {{6 * kSecond, 106 * kSecond, 1, 100, 80, 0, 0, std::move(times)}},
          .recent = {{{Phase::kInput},
                      {Phase::kForward},
                      {Phase::kCommunication, Spot::kWaiting},
                      {Phase::kCheckpoint},
                      {Phase::kEvaluation}}}};
}

TEST(RunAccount, ThePartsAddUpToTheRun) {
  const RunAccount job =
      AccountOf({{HistoryWith({{kLoad, 10}, {kCompute, 30}, {kEvaluate, 0, 9}})}});
  EXPECT_EQ(job.Whole(), 105);
  EXPECT_EQ(job.start_up, 5);
  EXPECT_EQ(job.steps, 80);
  EXPECT_EQ(job.Input(), 20);
  EXPECT_EQ(job.evaluation, 9);
  EXPECT_EQ(job.ending, 4);
  EXPECT_EQ(job.stalls, 7);
}

TEST(RunAccount, TheWaitForOneRanksCheckpointIsTheCheckpointsTime) {
  const RunAccount job = AccountOf(
      {{HistoryWith({{kCompute, 60}, {kSave, 20}}), HistoryWith({{kCompute, 60}, {kWait, 20}})}});
  EXPECT_EQ(job.Whole(), 105);
  EXPECT_EQ(job.steps, 60);
  EXPECT_EQ(job.checkpoints, 20);
  EXPECT_EQ(job.Waiting(), 0);
}

}  // namespace
}  // namespace hangscope
