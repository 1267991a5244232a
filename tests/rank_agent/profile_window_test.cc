#include "rank_agent/agent/profile/profile_window.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

// Returns the ranks that are answered for.
RankSet ProfileTooLate(bool timeline) {
  BrokerClock clock;
  clock.AddEcho(BrokerClock::Stamp(), WallNs(), Clock::now());
  Answer answer({.shares = {Share{}}, .timeout_ms = 60'000, .credit = 1 << 20}, clock,
                std::make_shared<Wakeup>());
  LocalRank rank{.number = 3};
  rank.info.pid = getpid();
  SendProfile(
      rank, {.start_ns = WallNs() - 1'000'000'000, .duration_ns = 10'000'000, .timeline = timeline},
      answer);
  answer.Finish();
  return answer.NextReply().value().answered.value();
}

TEST(ProfileWindow, AnAgentThatMissesItStillGivesTheRanksTimeline) {
  EXPECT_EQ(ProfileTooLate(true), RankSet{3});
  EXPECT_THROW(ProfileTooLate(false), Error);
}

}  // namespace
}  // namespace hangscope
