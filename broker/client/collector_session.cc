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

Connection Open(const Address& broker) {
  try {
    return Connection(broker);
  } catch (const Error&) {
    // A broker makes the key, so its absence may well be why there is none.
    if (Knock(broker) == Listener::kNone) NoBroker(broker);
    throw;
  }
}

// Puts each agent's chunks together and hands on the whole parts.
class PartAssembler {
 public:
  explicit PartAssembler(const CollectorSession::Question& question) : question_(question) {}

  void Add(const Reply& reply) {
    std::string& frame = frames_[reply.source];
    if (frame.size() <= kMaxPartBytes) frame += reply.data.value;
    if (reply.answered.empty()) return;
    try {
      question_.on_part(reply.answered, Decompress(frame, kMaxPartBytes));
    } catch (const Error& error) {
      AddUnanswered(unreadable_, reply.answered,
                    fmt::format("its answer cannot be read ({}); use one version of hangscope on "
                                "every host",
                                error.what()));
    }
    frames_.erase(reply.source);
  }

  const std::vector<Unanswered>& Unreadable() const { return unreadable_; }

 private:
  const CollectorSession::Question& question_;
  std::unordered_map<uint64_t, std::string> frames_;
  std::vector<Unanswered> unreadable_;
};

}  // namespace

CollectorSession::CollectorSession(const Address& broker, Duration patience)
    : broker_(broker), patience_(patience), connection_(Open(broker)) {
  Connect();
  Send(Hello{std::string(kCollectorRole), BrokerClock::Stamp()});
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
  while (Clock::now() < start + patience_) {
    Message unused;
    const Event event = connection_.Wait(start + patience_, unused);
    if (event == Event::kConnected) return;
    if (event == Event::kRejected) break;
    if (event == Event::kNobody && Clock::now() > start + kWaitForListener) break;
  }
  const Listener listener = Knock(broker_);
  if (listener == Listener::kNone) NoBroker(broker_);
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
  if (event != Event::kMessage && Clock::now() >= deadline) {
    throw Error("the broker at {} does not answer: try again, or raise --timeout",
                broker_.ToString());
  }
  if (const auto* refusal = std::get_if<Refusal>(&message)) {
    throw Error("{}", Printable(refusal->reason));
  }
  return message;
}

RosterPage CollectorSession::Roster(const std::optional<RankSet>& ranks) {
  Send(RosterQuery{ranks});
  const Instant deadline = Clock::now() + patience_;
  std::vector<AgentStatus> agents;
  while (true) {
    Message message = Receive(deadline);
    auto* page = std::get_if<RosterPage>(&message);
    if (page == nullptr) continue;
    std::ranges::move(page->agents, std::back_inserter(agents));
    if (page->more) continue;
    page->agents = std::move(agents);
    return std::move(*page);
  }
}

std::optional<Pulse> CollectorSession::NextPulse(Instant wake, std::span<const int> wake_on) {
  if (!std::exchange(subscribed_, true)) Send(Subscribe{});
  std::optional<Pulse> newest;
  while (true) {
    Message message = Receive(Instant::max(), newest ? Clock::now() : wake, wake_on);
    if (!std::holds_alternative<Pulse>(message)) return newest;
    newest = std::get<Pulse>(std::move(message));
  }
}

std::vector<Unanswered> CollectorSession::Ask(const Question& question) {
  const uint64_t id = ++last_id_;
  Send(Request{id,
               std::string(question.command),
               {question.arguments},
               question.ranks,
               Milliseconds(question.timeout),
               0,
               question.exited_too});
  const Instant deadline = Clock::now() + question.timeout + patience_;
  PartAssembler parts(question);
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
    } else if (auto* done = std::get_if<Done>(&message); done && done->id == id) {
      for (const auto& [ranks, reason] : parts.Unreadable()) {
        AddUnanswered(done->unanswered, ranks, reason);
      }
      return std::move(done->unanswered);
    }
  }
}

}  // namespace hangscope
