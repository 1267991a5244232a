#include "broker/client/collector_session.h"

#include <unordered_map>

#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using Event = Connection::Event;

constexpr auto kTick = 100ms;
constexpr int64_t kCreditStep = 1 << 20;

[[noreturn]] void NoBroker(const Address& broker) {
  throw Error(
      "no broker answers at {}: check the address, and that the job runs under `hangscope -- "
      "COMMAND`",
      broker.ToString());
}

[[noreturn]] void NoAnswer(const Address& broker) {
  throw Error("the broker at {} does not answer: try again, or raise --timeout", broker.ToString());
}

Connection Open(const Address& broker) {
  try {
    return Connection(broker);
  } catch (const Error&) {
    // A broker makes the key, so its absence may well be why there is none.
    if (IsNobody(Knock(broker))) NoBroker(broker);
    throw;
  }
}

// Puts each agent's chunks together, hands on the whole parts, and knows who has yet to answer.
class PartAssembler {
 public:
  explicit PartAssembler(const CollectorSession::Question& question) : question_(question) {
    for (const Share& share : question.shares) {
      RankSet& pending = agents_[share.agent].pending;
      for (const Target& target : share.targets) pending.Add(target.number);
    }
  }

  void Add(const Reply& reply) {
    const auto found = agents_.find(reply.source);
    if (found == agents_.end()) return;
    auto& [pending, frame] = found->second;
    if (frame.size() <= kMaxPartBytes) frame += reply.data.value;
    if (reply.answered) {
      try {
        if (!Within(*reply.answered, pending)) throw Error("it speaks for other ranks");
        question_.on_part(*reply.answered, Decompress(frame, kMaxPartBytes));
        pending = pending - *reply.answered;
      } catch (const Error& error) {
        Give(pending, *reply.answered,
             Reason::Other(fmt::format("its answer cannot be read ({})", error.what())));
      }
      frame = std::string();
    }
    for (const auto& [ranks, reason] : reply.unanswered) Give(pending, ranks, reason);
  }

  std::vector<Unanswered> Finish(const Done& done) {
    for (const auto& [agent, reason] : done.unfinished)
      Give(agents_[agent].pending, agents_[agent].pending, reason);
    for (auto& [id, agent] : agents_)
      Give(agent.pending, agent.pending, Reason::Other("its agent did not answer for it"));
    return std::move(unanswered_);
  }

 private:
  struct Agent {
    RankSet pending;
    std::string frame;
  };

  void Give(RankSet& pending, const RankSet& ranks, const Reason& reason) {
    AddUnanswered(unanswered_, ranks & pending, reason);
    pending = pending - ranks;
  }

  const CollectorSession::Question& question_;
  std::unordered_map<AgentId, Agent> agents_;
  std::vector<Unanswered> unanswered_;
};

}  // namespace

CollectorSession::CollectorSession(const Address& broker, Duration patience)
    : broker_(broker), patience_(patience), connection_(Open(broker)) {
  Connect();
  Send(Hello{std::string(kCollectorRole), std::string(Version()), BrokerClock::Stamp()});
  const Instant deadline = Clock::now() + patience_;
  while (true) {
    const Message message = Receive(deadline);
    if (const auto* welcome = std::get_if<Welcome>(&message)) {
      clock_.AddEcho(welcome->echo_ns, welcome->broker_ns, Clock::now());
      return;
    }
  }
}

void CollectorSession::Connect() {
  // Long enough for a launcher to restart its broker.
  constexpr auto kWaitForListener = 1s;
  const Instant start = Clock::now();
  Event event = Event::kIdle;
  while (Clock::now() < start + patience_) {
    Message unused;
    event = connection_.Wait(start + patience_, unused);
    if (event == Event::kConnected) return;
    if (event == Event::kRejected) break;
    if (event == Event::kNobody && Clock::now() > start + kWaitForListener) break;
  }
  const Listener listener = Knock(broker_);
  if (IsNobody(listener)) NoBroker(broker_);
  // ZeroMQ's own thread greets, but the handshake waits for the broker's.
  if (listener == Listener::kZeroMq && event != Event::kRejected)
    throw Error("the broker at {} is busy: try again, or raise --timeout", broker_.ToString());
  throw Error("{}", ExplainRejection(broker_, listener));
}

void CollectorSession::Send(const Message& message) {
  if (!connection_.Send(message)) {
    throw Error("the broker at {} has stopped reading: try again", broker_.ToString());
  }
}

Message CollectorSession::Receive(Instant deadline, Instant wake, std::span<const int> wake_on) {
  Message message;
  Event event = Event::kIdle;
  try {
    event = connection_.Wait(std::min(deadline, wake), message, wake_on);
  } catch (const Error& error) {
    throw Error("from the broker at {}: {}; use one version of hangscope on every host",
                broker_.ToString(), error.what());
  }
  if (event == Event::kClosed) {
    throw Error("lost the broker at {}: if the job still runs, try again", broker_.ToString());
  }
  if (event != Event::kMessage && Clock::now() >= deadline) NoAnswer(broker_);
  if (const auto* refusal = std::get_if<Refusal>(&message)) {
    throw Error("{}", Printable(refusal->reason));
  }
  return message;
}

RosterPage CollectorSession::Roster(const RosterQuery& query) {
  const Instant deadline = Clock::now() + patience_;
  while (Clock::now() < deadline) {
    if (auto page = AwaitRoster(query, deadline, {})) return std::move(*page);
  }
  NoAnswer(broker_);
}

std::optional<RosterPage> CollectorSession::AwaitRoster(const RosterQuery& query, Instant wake,
                                                        std::span<const int> wake_on) {
  if (!pages_) {
    Send(query);
    pages_.emplace();
  }
  while (true) {
    Message message = Receive(Instant::max(), wake, wake_on);
    auto* page = std::get_if<RosterPage>(&message);
    if (page == nullptr) return std::nullopt;
    std::ranges::move(page->agents, std::back_inserter(*pages_));
    if (page->more) continue;
    page->agents = std::move(*pages_);
    pages_.reset();
    return std::move(*page);
  }
}

std::vector<Unanswered> CollectorSession::Ask(Question question) {
  const uint64_t id = ++last_id_;
  PartAssembler parts(question);
  Send(Request{id,
               std::string(question.command),
               {question.arguments},
               std::move(question.shares),
               Milliseconds(question.timeout)});
  const Instant deadline = Clock::now() + question.timeout + patience_;
  int64_t consumed = 0;
  Instant next_tick = Clock::now();
  while (true) {
    if (Clock::now() >= next_tick) {
      if (question.on_tick) question.on_tick();
      next_tick = Clock::now() + kTick;
    }
    Message message = Receive(deadline, next_tick);
    if (const auto* reply = std::get_if<Reply>(&message); reply && reply->id == id) {
      parts.Add(*reply);
      consumed += static_cast<int64_t>(reply->data.value.size());
      if (consumed >= kCreditStep) Send(Credit{id, std::exchange(consumed, 0)});
    } else if (const auto* done = std::get_if<Done>(&message); done && done->id == id) {
      return parts.Finish(*done);
    }
  }
}

}  // namespace hangscope
