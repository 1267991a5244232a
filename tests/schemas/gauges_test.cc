#include "schemas/payloads/gauges.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace hangscope {
namespace {

constexpr int64_t kGb = 1'000'000'000;

Gauge After(int64_t seconds, const auto& used_at) {
  Gauge gauge{.kind = Gauge::kMemory, .limit = 64 * kGb};
  for (int64_t now = 0; now <= seconds; now += 2) gauge.Add({now, used_at(now)});
  return gauge;
}

TEST(Gauges, ALeakIsSeenMinutesBeforeItsLimit) {
  const Gauge gauge = After(400, [](int64_t now) { return 4 * kGb + now * kGb / 10; });
  EXPECT_TRUE(gauge.Grew());
  EXPECT_NEAR(gauge.SecondsLeft().value_or(0), 200, 40);
}

TEST(Gauges, LoadingAndSavingAreNoLeak) {
  const Gauge loaded = After(400, [](int64_t now) { return std::min<int64_t>(now, 60) * kGb; });
  const Gauge saving = After(400, [](int64_t now) { return (now > 380 ? now - 340 : 20) * kGb; });
  EXPECT_FALSE(loaded.Grew());
  EXPECT_EQ(loaded.SecondsLeft(), std::nullopt);
  EXPECT_EQ(saving.SecondsLeft(), std::nullopt);
}

TEST(Gauges, TheRingKeepsTheLastMinutesAndTheLatestReading) {
  const Gauge gauge = After(86'404, [](int64_t now) { return now; });
  EXPECT_EQ(gauge.readings.size(), 90);
  EXPECT_EQ(gauge.readings.back().used, 86'404);
  EXPECT_NEAR(static_cast<double>(86'404 - gauge.readings.front().seconds), 900, 20);
}

}  // namespace
}  // namespace hangscope
