#include "collector/web/job_board.h"

#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(JobBoard, DoesNotShowOneJobsStepsForTheNext) {
  const StepHistory history;
  const Trend trend{.histories = {&history, 1}, .step = 7};
  JobBoard board;
  board.OnPulse({.job = "first"});
  board.OnTrends({&trend, 1}, {});
  board.OnPulse({.job = "first"});
  ASSERT_NE(board.Now().steps, nullptr);
  EXPECT_EQ(board.Now().steps->step, 7);
  board.OnPulse({.job = "second"});
  EXPECT_EQ(board.Now().steps, nullptr);
}

}  // namespace
}  // namespace hangscope
