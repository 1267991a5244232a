#include "rank_agent/agent/processes/pace.h"

#include <gtest/gtest.h>

namespace hangscope {
namespace {

// For how many seconds after these steps a rank that reports no more counts as keeping up.
int PatienceAfter(std::initializer_list<int> step_seconds) {
  Pace pace;
  int now = 0;
  int reports = 1;
  const auto tick = [&] { return pace.KeptUp(reports, Instant(std::chrono::seconds(++now))); };
  tick();
  for (const int seconds : step_seconds) {
    for (int i = 1; i < seconds; ++i) tick();
    ++reports;
    EXPECT_TRUE(tick());
  }
  int patience = 0;
  while (tick()) ++patience;
  return patience;
}

TEST(Pace, AQuickJobIsIdleAtOnce) {
  EXPECT_EQ(PatienceAfter({1, 1, 1, 1}), 0);
}

TEST(Pace, ASlowJobGetsTwoSteps) {
  EXPECT_EQ(PatienceAfter({60}), 119);
  EXPECT_EQ(PatienceAfter({60, 1, 60, 1}), 119);
}

TEST(Pace, OneCheckpointSetsNoPrecedent) {
  EXPECT_EQ(PatienceAfter({1, 1, 600, 1}), 0);
}

}  // namespace
}  // namespace hangscope
