#include "broker/client/agent_session.h"

#include <poll.h>

#include <array>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxOpenAnswers = 32;
// The broker's host makes the key at first use, and a shared home takes a moment to show it.
constexpr auto kKeyPatience = 3s;
// The broker's node may well start later than this one.
constexpr auto kBrokerPatience = 60s;

std::string ExplainAbsence(const Address& broker, bool was_there) {
  if (was_there) {
    return fmt::format(
        "the broker at {} has gone, as it does when the job ends on its host, so nothing watches "
        "the ranks on this one: `hangscope attach` still shows their stacks",
        broker.ToString());
  }
  return fmt::format(
      "no broker answers at {}: start the job on that host too, or give every node the same "
      "--broker HOST:PORT",
      broker.ToString());
}

}  // namespace

void AgentSession::Publish(const std::vector<RankInfo>& ranks) {
  Roster roster;
  for (const RankInfo& info : ranks) roster[info.rank] = info;
  const std::lock_guard lock(mutex_);
  if (roster == published_) return;
  published_ = std::move(roster);
  wakeup_->Raise();
}

AgentSession::Roster AgentSession::Published() {
  const std::lock_guard lock(mutex_);
  return published_;
}

void AgentSession::Stop() {
  stopping_ = true;
  wakeup_->Raise();
}

void AgentSession::Run() {
  Duration pause = 0s;
  while (!stopping_) {
    try {
      Connection connection(options_.broker);
      Serve(connection);
    } catch (const Error& error) {
      Complain(error.what(), kKeyPatience);
    }
    for (auto& [id, answer] : std::exchange(answers_, {})) answer->Abandon();
    if (std::exchange(welcomed_, false)) {
      alone_since_ = Clock::now();
      pause = 0s;
    }
    pause = std::clamp<Duration>(2 * pause, 50ms, 1s);
    wakeup_->Clear();
    pollfd wakeup{wakeup_->Fd(), POLLIN, 0};
    if (!stopping_) poll(&wakeup, 1, static_cast<int>(Milliseconds(pause)));
  }
}

void AgentSession::Serve(Connection& connection) {
  using Event = Connection::Event;
  const std::array wake_on = {wakeup_->Fd()};
  for (bool open = true; open;) {
    Message message;
    const Instant deadline = welcomed_ ? next_heartbeat_ : Clock::now() + kHeartbeatInterval;
    const Event event = connection.Wait(deadline, message, wake_on);
    wakeup_->Clear();
    // Read before the flush, so that what was published before Stop still goes out.
    const bool last_round = stopping_;
    if (event == Event::kRejected) return OnRejected();
    if (event == Event::kClosed) return;
    if (event == Event::kConnected) open = SayHello(connection);
    if (event == Event::kMessage) open = Handle(connection, message);
    if (welcomed_) {
      open = open && Flush(connection);
    } else {
      Complain(ExplainAbsence(options_.broker, ever_welcomed_), kBrokerPatience);
    }
    // A new connection chooses afresh among the addresses of the broker's name.
    if (last_round || event == Event::kNobody) return;
  }
}

bool AgentSession::SayHello(Connection& connection) {
  told_ = Published();
  Hello hello{std::string(kAgentRole), BrokerClock::Stamp(), options_.job, options_.agent,
              options_.host};
  for (const auto& [rank, info] : told_) hello.ranks.push_back(info);
  return connection.Send(hello);
}

bool AgentSession::Handle(Connection& connection, Message& message) {
  if (const auto* welcome = std::get_if<Welcome>(&message)) {
    clock_.AddEcho(welcome->echo_ns, welcome->broker_ns, Clock::now());
    welcomed_ = ever_welcomed_ = true;
    rejections_ = 0;
    next_heartbeat_ = Clock::now();
    if (options_.on_welcome) options_.on_welcome();
  } else if (const auto* echo = std::get_if<HeartbeatEcho>(&message)) {
    clock_.AddEcho(echo->echo_ns, echo->broker_ns, Clock::now());
    for (const auto& [id, answer] : answers_) answer->SetTime(clock_);
    next_heartbeat_ =
        last_heartbeat_ +
        std::max<Duration>(kHeartbeatInterval, std::chrono::milliseconds(echo->interval_ms));
  } else if (const auto* refusal = std::get_if<Refusal>(&message)) {
    Complain(fmt::format("the broker at {} refused this agent: {}", options_.broker.ToString(),
                         refusal->reason),
             0s);
    return false;
  } else if (auto* request = std::get_if<Request>(&message); request && request->ranks) {
    if (answers_.size() >= kMaxOpenAnswers) {
      const Unanswered busy{*request->ranks, "the agent is busy with other requests"};
      return connection.Send(Reply{.id = request->id, .unanswered = {busy}, .done = true});
    }
    auto& answer = answers_[request->id];
    answer = std::make_shared<Answer>(std::move(*request), clock_, wakeup_);
    options_.on_request(answer);
  } else if (const auto* credit = std::get_if<Credit>(&message)) {
    if (answers_.contains(credit->id)) answers_[credit->id]->AddCredit(credit->bytes);
  } else if (const auto* cancel = std::get_if<Cancel>(&message)) {
    if (auto open = answers_.extract(cancel->id)) open.mapped()->Abandon();
  }
  return true;
}

bool AgentSession::Flush(Connection& connection) {
  Roster current = Published();
  if (current != told_ || Clock::now() >= next_heartbeat_) {
    Heartbeat heartbeat{BrokerClock::Stamp(), clock_.WallOffset()};
    for (const auto& [rank, info] : current) {
      const auto old = told_.extract(rank);
      if (!old || old.mapped() != info) heartbeat.changed.push_back(info);
    }
    for (const auto& [rank, info] : told_) heartbeat.withdrawn.Add(rank);
    told_ = std::move(current);
    last_heartbeat_ = Clock::now();
    next_heartbeat_ = last_heartbeat_ + kHeartbeatInterval;
    if (!connection.Send(heartbeat)) return false;
  }
  for (auto it = answers_.begin(); it != answers_.end();) {
    bool done = false;
    while (auto reply = done ? std::nullopt : it->second->NextReply()) {
      done = reply->done;
      if (!connection.Send(std::move(*reply))) return false;
    }
    it = done ? answers_.erase(it) : std::next(it);
  }
  return true;
}

void AgentSession::OnRejected() {
  // A broker that dies during the handshake looks the same, but not several times running.
  constexpr int kRejectionsToBeSure = 3;
  if (++rejections_ != kRejectionsToBeSure) return;
  // A foreign program on the port is reported by the launcher on its host.
  if (Knock(options_.broker) == Listener::kZeroMq) {
    Complain(ExplainRejection(options_.broker, Listener::kZeroMq), 0s);
  }
}

void AgentSession::Complain(const std::string& trouble, Duration patience) {
  if (complained_ || Clock::now() - alone_since_ < patience) return;
  complained_ = true;
  options_.on_trouble(trouble);
}

}  // namespace hangscope
