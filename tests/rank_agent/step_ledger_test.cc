#include "rank_agent/agent/history/step_ledger.h"

#include <gtest/gtest.h>

namespace hangscope {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr int64_t kStartNs = 1'000'000 * kSecondNs;

// Ten seconds to start, a minute of steps, and a break.
class StepLedgerTest : public testing::Test {
 protected:
  StepLedgerTest() {
    Train(60, 1);
    now_ns += 30 * kSecondNs;
    Train(1, 1);
  }

  void Train(int seconds, uint32_t pattern) {
    for (int second = 0; second < seconds; ++second) {
      const RoundEnd end{now_ns += kSecondNs};
      ledger.AddRounds({&end, 1}, pattern, ++rounds);
    }
  }

  StepLedger ledger{kStartNs};
  int64_t now_ns = kStartNs + 9 * kSecondNs;
  int64_t rounds = 0;
};

TEST_F(StepLedgerTest, AClockThatIsSetBackTakesThePastWithIt) {
  now_ns -= 3600 * kSecondNs;
  Train(60, 1);
  const StepHistory history = ledger.Read(now_ns);
  EXPECT_LT(history.spans.back().Seconds(), 5);
  EXPECT_EQ(history.spans.front().begin_ns - history.started_ns, 10 * kSecondNs);
}

TEST_F(StepLedgerTest, ARecountForgetsTheBreaksOfTheOldCount) {
  now_ns -= 80 * kSecondNs;
  Train(60, 3);
  EXPECT_LT(ledger.Read(now_ns).spans.back().Seconds(), 5);
}

}  // namespace
}  // namespace hangscope
