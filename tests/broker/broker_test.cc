#include "broker/server/broker.h"

#include <spdlog/spdlog.h>

#include <deque>
#include <random>

#include "broker/client/answer.h"
#include "schemas/base/compression.h"
#include "schemas/bus/codec.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

constexpr PeerId kCollector = 1000;

class BrokerTest : public testing::Test, public Peers {
 protected:
  BrokerTest() {
    spdlog::set_level(spdlog::level::off);
    Say(kCollector, Hello{"collector"});
    inboxes.clear();
  }

  bool Send(PeerId peer, const Message& message) override {
    inboxes[peer].push_back(message);
    return true;
  }

  void Say(PeerId peer, const Message& message) {
    broker.OnMessage(peer, EncodeMessage(message), now);
  }

  template <typename T>
  std::optional<T> Take(PeerId peer) {
    auto& inbox = inboxes[peer];
    const auto found =
        std::ranges::find_if(inbox, [](const Message& m) { return std::holds_alternative<T>(m); });
    if (found == inbox.end()) return std::nullopt;
    T message = std::get<T>(std::move(*found));
    inbox.erase(found);
    return message;
  }

  void Join(PeerId peer, const RankSet& ranks, Rank world, const std::string& id = "") {
    Hello hello{"agent", 0, "job", id.empty() ? std::to_string(peer) : id,
                fmt::format("host{}", peer)};
    for (const Rank rank : ranks.ToVector()) hello.ranks.push_back({rank, world, 100 + rank});
    Say(peer, hello);
  }

  void Ask(const std::optional<RankSet>& ranks = {}) {
    Say(kCollector, Request{5, "stacks", {}, ranks, 10'000});
  }

  std::map<std::string, std::string> Reasons() {
    std::map<std::string, std::string> reasons;
    const Done done = Take<Done>(kCollector).value();
    for (const auto& [ranks, reason] : done.unanswered) reasons[ranks.ToString()] = reason;
    return reasons;
  }

  RankInfo InfoOf(Rank rank) {
    Say(kCollector, RosterQuery{RankSet{rank}});
    return Take<RosterPage>(kCollector).value().agents.at(0).ranks.at(0);
  }

  std::map<PeerId, std::deque<Message>> inboxes;
  Instant now{1h};
  Broker broker{*this, ""};
};

TEST_F(BrokerTest, ALargeJobBeatsLessOftenAndIsSilentLater) {
  constexpr Rank kAgents = 3000;
  for (Rank rank = 0; rank < kAgents; ++rank) Join(2000 + rank, {rank}, kAgents);
  Say(2000, Heartbeat{});
  EXPECT_EQ(Take<HeartbeatEcho>(2000).value().interval_ms, 3000);
  now += 6s;
  Ask(RankSet{0});
  EXPECT_TRUE(Take<Request>(2000));
  now += 1s;
  Ask(RankSet{0});
  EXPECT_EQ(Reasons().at("0"), "host silent for 7 s");
}

TEST_F(BrokerTest, AsksOnlyTheAgentsOfTheRanksWanted) {
  Join(1, {0, 1}, 4);
  Join(2, {2, 3}, 4);
  Ask(RankSet{3});
  EXPECT_FALSE(Take<Request>(1));
  const Request request = Take<Request>(2).value();
  EXPECT_EQ(request.ranks, RankSet{3});
  Say(2, Reply{.id = request.id, .data = {"x"}, .answered = {3}, .done = true});
  EXPECT_EQ(Take<Reply>(kCollector).value().id, 5);
  EXPECT_THAT(Reasons(), IsEmpty());
}

TEST_F(BrokerTest, DoesNotWaitForRanksKnownToBeGone) {
  Join(1, {0}, 4);
  Join(2, {1}, 4);
  Join(3, {2}, 4);
  broker.OnDisconnect(2);
  now += 12s;
  Say(3, Heartbeat{.changed = {{2, 4, 102, 0, 0, RankState::kExited}}});
  Ask();
  auto reasons = Reasons();
  EXPECT_EQ(reasons["0"], "host silent for 12 s");
  EXPECT_THAT(reasons["1"], HasSubstr("disconnected"));
  EXPECT_EQ(reasons["2"], "the process has exited");
  EXPECT_THAT(reasons["3"], HasSubstr("no agent reports it"));
}

TEST_F(BrokerTest, EndsARequestAtItsDeadlineWithWhatArrived) {
  Join(1, {0, 1}, 2);
  Ask();
  const uint64_t id = Take<Request>(1).value().id;
  Say(1, Reply{.id = id, .data = {"x"}, .answered = {0}});
  EXPECT_EQ(broker.OnTime(now + 9s), now + 10s);
  EXPECT_FALSE(Take<Done>(kCollector));
  broker.OnTime(now + 10s);
  EXPECT_THAT(Reasons(), ElementsAre(testing::Pair("1", "no answer within 10 s")));
  EXPECT_EQ(Take<Cancel>(1).value().id, id);
}

TEST_F(BrokerTest, CancelsWhenTheCollectorVanishes) {
  Join(1, {0}, 1);
  Ask();
  broker.OnDisconnect(kCollector);
  EXPECT_TRUE(Take<Cancel>(1));
}

TEST_F(BrokerTest, CutsOffAnAgentThatOverspends) {
  Join(1, {0}, 1);
  Ask();
  const Request request = Take<Request>(1).value();
  Say(1, Reply{.id = request.id, .data = {std::string(request.credit + 1, 'x')}});
  EXPECT_FALSE(Take<Reply>(kCollector));
  EXPECT_THAT(Reasons()["0"], HasSubstr("more than it was asked"));
}

TEST_F(BrokerTest, StreamsLargeAnswersWithinItsWindow) {
  constexpr Rank kAgents = 12;
  std::string payload(3 << 20, 0);
  std::ranges::generate(payload, std::mt19937(4));
  for (Rank rank = 0; rank < kAgents; ++rank) Join(rank + 1, {rank}, kAgents);
  Ask();
  std::map<PeerId, std::unique_ptr<Answer>> answers;
  for (PeerId agent = 1; agent <= kAgents; ++agent) {
    auto& answer = answers[agent];
    answer = std::make_unique<Answer>(Take<Request>(agent).value(), BrokerClock(),
                                      std::make_shared<Wakeup>());
    answer->Send(answer->Ranks(), payload);
    answer->Finish();
  }

  std::map<uint64_t, std::string> frames;
  int rounds = 0;
  for (; !answers.empty() && rounds < 100; ++rounds) {
    // The agents send all that they may while the collector reads nothing.
    for (int turn = 0; turn < 100; ++turn) {
      std::erase_if(answers, [&](const auto& entry) {
        if (const auto credit = Take<Credit>(entry.first)) entry.second->AddCredit(credit->bytes);
        const auto reply = entry.second->NextReply();
        if (reply) Say(entry.first, *reply);
        return reply && reply->done;
      });
    }
    int64_t queued = 0;
    while (const auto reply = Take<Reply>(kCollector)) {
      frames[reply->source] += reply->data.value;
      queued += std::ssize(reply->data.value);
    }
    EXPECT_LE(queued, Fanout::kWindowBytes);
    Say(kCollector, Credit{5, queued});
  }
  EXPECT_GT(rounds, 2);
  EXPECT_THAT(Reasons(), IsEmpty());
  ASSERT_EQ(frames.size(), kAgents);
  for (const auto& [source, frame] : frames)
    EXPECT_TRUE(Decompress(frame, kMaxPartBytes) == payload);
}

TEST_F(BrokerTest, RefusesAnotherJobAnUnknownRankAndAStranger) {
  Join(1, {0, 1}, 2);
  Say(2, Hello{"agent", 0, "other", "x"});
  EXPECT_THAT(Take<Refusal>(2).value().reason, HasSubstr("serves job 'job', not 'other'"));
  Ask(RankSet{1, 9});
  EXPECT_THAT(Take<Refusal>(kCollector).value().reason, HasSubstr("no rank 9"));
  Say(3, RosterQuery{});
  EXPECT_THAT(Take<Refusal>(3).value().reason, HasSubstr("hello"));
}

TEST_F(BrokerTest, CountsIncarnationsAcrossAgents) {
  Join(1, {0}, 1, "first");
  broker.OnDisconnect(1);
  Join(2, {0}, 1, "first");
  EXPECT_EQ(InfoOf(0).incarnation, 0) << "only the agent restarted";
  Say(2, Heartbeat{.changed = {{0, 1, 100, 0, 0, RankState::kExited}}});
  Join(3, {0}, 1, "second");
  EXPECT_EQ(InfoOf(0).incarnation, 1);
  EXPECT_EQ(InfoOf(0).state, RankState::kAlive);
}

TEST_F(BrokerTest, NeverPicksBetweenTwoLiveClaims) {
  Join(1, {0}, 1);
  Join(2, {0}, 1);
  Ask();
  EXPECT_EQ(Reasons()["0"], "processes on host1 and on host2 both claim it");
  Say(1, Heartbeat{.changed = {{0, 1, 100, 0, 0, RankState::kExited}}});
  Ask();
  EXPECT_TRUE(Take<Request>(2));
}

TEST_F(BrokerTest, AProcessThatHasJoinedBeatsOneThatOnlyHasTheVariable) {
  Join(1, {0}, 1);
  Join(2, {0}, 1);
  Say(1, Heartbeat{.changed = {{.world_size = 1, .pid = 100, .joined = true}}});
  Ask();
  EXPECT_TRUE(Take<Request>(1));
}

TEST_F(BrokerTest, LetsGoOfAClaimWhoseAgentLeftAfterTheRankMoved) {
  Join(1, {0}, 1);
  Join(2, {0}, 1);
  broker.OnDisconnect(1);
  Ask();
  EXPECT_TRUE(Take<Request>(2));
}

TEST_F(BrokerTest, SplitsALargeRosterIntoPages) {
  for (Rank first = 0; first < 8192; first += 8) {
    Join(2000 + first, RankSet::FirstN(first + 8) - RankSet::FirstN(first), 8192);
  }
  Say(kCollector, RosterQuery{});
  size_t agents = 0;
  size_t pages = 0;
  for (; const auto page = Take<RosterPage>(kCollector); ++pages) agents += page->agents.size();
  EXPECT_EQ(agents, 1024);
  EXPECT_GT(pages, 1);
}

}  // namespace
}  // namespace hangscope
