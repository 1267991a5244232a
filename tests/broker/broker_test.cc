#include "broker/server/broker.h"

#include <spdlog/spdlog.h>

#include <deque>
#include <random>

#include "broker/client/answer.h"
#include "schemas/base/compression.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

constexpr PeerId kCollector = 100'000;

class BrokerTest : public testing::Test, public Peers {
 protected:
  BrokerTest() {
    spdlog::set_level(spdlog::level::off);
    Say(kCollector, Hello{"collector", std::string(Version())});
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

  static Hello HelloOf(PeerId peer) {
    return {.role = "agent",
            .release = std::string(Version()),
            .job = "job",
            .agent = std::to_string(peer),
            .host = fmt::format("host{}", peer)};
  }

  // Agents are numbered from 1 as they join.
  void Join(PeerId peers) {
    for (PeerId peer = 1; peer <= peers; ++peer) Say(peer, HelloOf(peer));
  }

  void Ask(const std::vector<AgentId>& agents, const std::string& command = "stacks") {
    Request request{.id = 5, .command = command, .timeout_ms = 10'000};
    for (const AgentId agent : agents)
      request.shares.push_back({agent, {{7, static_cast<Rank>(agent)}}});
    Say(kCollector, request);
  }

  std::vector<Unfinished> TakeUnfinished() { return Take<Done>(kCollector).value().unfinished; }

  RosterPage RosterSince(uint64_t version = 0) {
    Say(kCollector, RosterQuery{version});
    return Take<RosterPage>(kCollector).value();
  }

  std::map<PeerId, std::deque<Message>> inboxes;
  Instant now{1h};
  Broker broker{*this, {.run = "this run"}};
};

TEST_F(BrokerTest, ALargeJobBeatsLessOftenAndIsSilentLater) {
  Join(2560);
  Say(1, Heartbeat{});
  EXPECT_EQ(Take<HeartbeatEcho>(1).value().interval_ms, 10'000);
  now += 13s;
  EXPECT_EQ(RosterSince().agents.at(0).hearing, Hearing::kHeard);
  now += 1s;
  EXPECT_EQ(RosterSince().agents.at(0).hearing, Hearing::kSilent);
}

TEST_F(BrokerTest, AMissedAnswerIsSilenceOnceTheOthersHaveAnswered) {
  Join(2560);
  for (const PeerId peer : {1, 2, 3}) Say(peer, Heartbeat{});
  Ask({1, 2, 3}, "look");
  const uint64_t id = Take<Request>(1).value().id;
  // The first is slow, and the second says that it works on it.
  now += 3s;
  Say(1, Reply{.id = id, .done = true});
  Say(2, Heartbeat{});
  broker.OnTime(now += 3s);
  EXPECT_EQ(RosterSince().agents.at(2).hearing, Hearing::kHeard);
  broker.OnTime(now += 1s);
  EXPECT_EQ(RosterSince().agents.at(1).hearing, Hearing::kHeard);
  EXPECT_EQ(RosterSince().agents.at(2).hearing, Hearing::kSilent);
  Say(2, Reply{.id = id, .done = true});
  const std::vector<Unfinished> unfinished = TakeUnfinished();
  ASSERT_EQ(unfinished.size(), 1);
  EXPECT_EQ(unfinished[0].agent, 3);
  EXPECT_EQ(unfinished[0].reason.code, Reason::kSilent);
}

TEST_F(BrokerTest, GivesEachAgentOnlyItsOwnShare) {
  Join(3);
  Ask({2, 3});
  EXPECT_FALSE(Take<Request>(1));
  const Request request = Take<Request>(2).value();
  ASSERT_EQ(request.shares.size(), 1);
  EXPECT_EQ(request.shares[0].targets.at(0).number, 2);
  Say(2, Reply{.id = request.id, .data = {"x"}, .answered = RankSet{2}, .done = true});
  EXPECT_EQ(Take<Reply>(kCollector).value().id, 5);
  broker.OnDisconnect(3);
  EXPECT_EQ(TakeUnfinished().at(0).reason.code, Reason::kLeftWhileAnswering);
}

TEST_F(BrokerTest, EndsARequestAtItsDeadline) {
  Join(1);
  Ask({1});
  const uint64_t id = Take<Request>(1).value().id;
  broker.OnTime(now + 9s);
  EXPECT_FALSE(Take<Done>(kCollector));
  broker.OnTime(now + 10s);
  EXPECT_EQ(TakeUnfinished().at(0).reason, (Reason{Reason::kTimedOut, "", 10}));
  EXPECT_EQ(Take<Cancel>(1).value().id, id);
}

TEST_F(BrokerTest, CancelsWhenTheCollectorVanishes) {
  Join(1);
  Ask({1});
  broker.OnDisconnect(kCollector);
  EXPECT_TRUE(Take<Cancel>(1));
}

TEST_F(BrokerTest, CutsOffAnAgentThatOverspends) {
  Join(1);
  Ask({1});
  const Request request = Take<Request>(1).value();
  Say(1, Reply{.id = request.id, .data = {std::string(request.credit + 1, 'x')}});
  EXPECT_FALSE(Take<Reply>(kCollector));
  EXPECT_THAT(TakeUnfinished().at(0).reason.detail, HasSubstr("more than it was asked"));
}

TEST_F(BrokerTest, StreamsLargeAnswersWithinItsWindow) {
  constexpr Rank kAgents = 12;
  std::string payload(3 << 20, 0);
  std::ranges::generate(payload, std::mt19937(4));
  Join(kAgents);
  Ask({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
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
  EXPECT_THAT(TakeUnfinished(), IsEmpty());
  ASSERT_EQ(frames.size(), kAgents);
  for (const auto& [source, frame] : frames)
    EXPECT_TRUE(Decompress(frame, kMaxPartBytes) == payload);
}

TEST_F(BrokerTest, AdmitsOnlyItsOwnJobRunAndRelease) {
  Join(1);
  const auto refusal = [&](const std::function<void(Hello&)>& change) {
    Hello hello = HelloOf(2);
    change(hello);
    broker.OnDisconnect(2);
    Say(2, hello);
    return Take<Refusal>(2).value_or(Refusal{"none"}).reason;
  };
  EXPECT_THAT(refusal([](Hello& hello) { hello.job = "other"; }), HasSubstr("not 'other'"));
  EXPECT_THAT(refusal([](Hello& hello) { hello.release = "9.9"; }), HasSubstr("one version"));
  EXPECT_THAT(refusal([](Hello& hello) { hello.run = "before"; }), HasSubstr("started again"));
  EXPECT_EQ(refusal([](Hello& hello) { hello.run = "this run"; }), "none");
  EXPECT_EQ(refusal([](Hello& hello) { hello.job = "other", hello.any_job = true; }), "none");
  broker.CloseRun();
  EXPECT_THAT(refusal([](Hello&) {}), HasSubstr("has ended"));
  Say(3, RosterQuery{});
  EXPECT_THAT(Take<Refusal>(3).value().reason, HasSubstr("hello"));
}

TEST_F(BrokerTest, ASubscriberThatStallsGetsOnlyTheLatestOfWhatChanged) {
  Join(2);
  const uint64_t version = RosterSince().version;
  for (const char* status : {"first", "second"}) Say(2, Heartbeat{.report = Report{{status}}});
  broker.OnTime(now + 2s);
  EXPECT_FALSE(Take<RosterPage>(kCollector));
  const RosterPage page = RosterSince(version);
  ASSERT_EQ(page.agents.size(), 1);
  EXPECT_EQ(page.agents[0].report->status.value, "second");
}

TEST_F(BrokerTest, NamesOneStandbyAndAnotherWhenThatIsLost) {
  for (PeerId peer = 1; peer <= 3; ++peer) {
    Hello hello = HelloOf(peer);
    hello.on_brokers_host = peer == 1;
    hello.standby = peer == 1 ? "" : hello.host + ":26500";
    Say(peer, hello);
  }
  broker.OnTime(now);
  EXPECT_EQ(Take<Appointment>(2).value().agents.at(0).host, "host1");
  EXPECT_FALSE(Take<Appointment>(3));
  Say(3, Heartbeat{});
  EXPECT_EQ(Take<HeartbeatEcho>(3).value().standby, "host2:26500");
  broker.OnDisconnect(2);
  broker.OnTime(now);
  EXPECT_TRUE(Take<Appointment>(3));
}

TEST_F(BrokerTest, SplitsALargeRosterByItsBytes) {
  constexpr PeerId kAgents = 20;
  Join(kAgents);
  for (PeerId peer = 1; peer <= kAgents; ++peer)
    Say(peer, Heartbeat{.report = Report{{"status"}, {std::string(1 << 20, 'x')}}});
  Say(kCollector, RosterQuery{.tracebacks = true});
  size_t agents = 0;
  while (const auto page = Take<RosterPage>(kCollector)) {
    agents += page->agents.size();
    EXPECT_LT(EncodeMessage(*page).size(), kMaxMessageBytes);
  }
  EXPECT_EQ(agents, kAgents);
}

}  // namespace
}  // namespace hangscope
