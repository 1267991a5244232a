#include "broker/client/address.h"
#include "broker/client/broker_clock.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(Address, ReadsNamesAndBothFamilies) {
  EXPECT_EQ(Address::Parse("node1:26500").ToString(), "node1:26500");
  EXPECT_EQ(Address::Parse("localhost:1").host, "127.0.0.1");
  EXPECT_EQ(Address::Parse("[::1]:9"), (Address{"::1", 9}));
  EXPECT_EQ((Address{"::1", 9}).ToString(), "[::1]:9");
  for (const char* text :
       {"", "node1", ":5", "a:b", "a:70000", "::1:9", "tcp://a:5", "a;b:5", "[[]]:5"}) {
    EXPECT_THAT(ErrorOf([&] { Address::Parse(text); }), HasSubstr("HOST:PORT")) << text;
  }
}

// The broker's clock is `ahead` of our steady one.
void Echo(BrokerClock& clock, Duration sent, Duration out, Duration back, Duration ahead) {
  clock.AddEcho(Nanoseconds(sent), Nanoseconds(sent + out + ahead), Instant(sent + out + back));
}

TEST(BrokerClock, TrustsTheQuickestRoundTrip) {
  BrokerClock clock;
  Echo(clock, 1s, 40ms, 1ms, 5s);
  Echo(clock, 2s, 1ms, 1ms, 5s);
  Echo(clock, 3s, 1ms, 90ms, 5s);
  EXPECT_EQ(clock.ToBrokerNs(Instant(10s)), Nanoseconds(15s));
  EXPECT_EQ(clock.FromBrokerNs(Nanoseconds(15s)), Instant(10s));
  EXPECT_EQ(clock.WallOffset().error_ns, Nanoseconds(1ms));
}

TEST(BrokerClock, FollowsAStepOfTheBrokersClockAtOnce) {
  BrokerClock clock;
  Echo(clock, 1s, 1ms, 1ms, 5s);
  Echo(clock, 2s, 3ms, 3ms, 60s);
  EXPECT_EQ(clock.ToBrokerNs(Instant(10s)), Nanoseconds(70s));
}

}  // namespace
}  // namespace hangscope
