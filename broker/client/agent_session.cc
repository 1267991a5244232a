#include "broker/client/agent_session.h"

#include <poll.h>

#include <array>
#include <utility>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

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
        "the broker at {} is lost, and no other has taken over, so nothing watches the ranks on "
        "this host: `hangscope attach` still shows their stacks",
        broker.ToString());
  }
  return fmt::format(
      "no broker answers at {}: start the job on that host too, or give every node the same "
      "--broker HOST:PORT",
      broker.ToString());
}

}  // namespace

void AgentSession::Publish(Report report, Urgency urgency) {
  // Or each pause of a large job would cost the broker two reports from every agent.
  constexpr Duration kLongestHold = 3s;
  const std::lock_guard lock(mutex_);
  if (report == published_) return;
  published_ = std::move(report);
  urgent_ = urgency == Urgency::kUrgent;
  const Duration hold = std::min(interval_ - kHeartbeatInterval, kLongestHold);
  report_due_ =
      published_ == sent_
          ? Instant::max()
          : std::min(report_due_, Clock::now() + (urgency == Urgency::kCanWait ? hold : 0s));
  wakeup_->Raise();
}

Instant AgentSession::NextDuty() {
  const std::lock_guard lock(mutex_);
  return welcomed_ ? std::min({next_heartbeat_, report_due_, sign_due_})
                   : Clock::now() + kHeartbeatInterval;
}

AgentSession::Contact AgentSession::LastContact() {
  const std::lock_guard lock(mutex_);
  return contact_;
}

void AgentSession::MoveTo(const Address& broker) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(contact_.broker, broker) == broker) return;
  contact_.heard = Clock::now();
  contact_.echo_due = contact_.heard + kHeartbeatInterval;
  contact_.standby.clear();
  contact_.appointment.reset();
  moved_ = true;
  wakeup_->Raise();
}

void AgentSession::Stop() {
  stopping_ = true;
  wakeup_->Raise();
}

void AgentSession::Run() {
  Duration pause = 0s;
  while (!stopping_) {
    try {
      moved_ = false;
      const Address broker = LastContact().broker;
      Connection connection(broker);
      while (Serve(connection, broker, NextDuty()) != Connection::Event::kClosed) {
      }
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

Connection::Event AgentSession::Serve(Connection& connection, const Address& broker,
                                      Instant deadline) {
  using Event = Connection::Event;
  Message message;
  const Event event = connection.Wait(deadline, message, std::array{wakeup_->Fd()});
  if (event == Event::kRejected) OnRejected(broker);
  if (event == Event::kRejected || event == Event::kClosed) return Event::kClosed;
  bool open = true;
  if (event == Event::kConnected) {
    Hello hello{std::string(kAgentRole), std::string(Version())};
    options_.introduce(broker, hello);
    offered_ = hello.standby;
    hello.sent_ns = BrokerClock::Stamp();
    open = connection.Send(hello);
  }
  if (event == Event::kMessage) open = Handle(connection, message, broker);
  wakeup_->Clear();
  // Read before the flush, so that what was published before Stop still goes out.
  const bool last_round = stopping_;
  if (welcomed_) {
    open = open && Flush(connection);
  } else {
    Complain(ExplainAbsence(broker, LastContact().ever_welcomed), kBrokerPatience);
  }
  // A new connection chooses afresh among the addresses of the broker's name.
  return !open || last_round || moved_ || event == Event::kNobody ? Event::kClosed : event;
}

void AgentSession::OnWelcome(const Welcome& welcome) {
  // Another broker has another clock.
  clock_ = {};
  clock_.AddEcho(welcome.echo_ns, welcome.broker_ns, Clock::now());
  welcomed_ = true;
  run_ = welcome.run;
  rejections_ = 0;
  if (options_.on_welcome) options_.on_welcome(welcome.run);
  const std::lock_guard lock(mutex_);
  contact_.ever_welcomed = true;
  sent_ = {};
  report_due_ = {};
  contact_.appointment.reset();
}

void AgentSession::OnEcho(const HeartbeatEcho& echo) {
  clock_.AddEcho(echo.echo_ns, echo.broker_ns, Clock::now());
  for (const auto& [id, answer] : answers_) answer->SetTime(clock_);
  const auto interval =
      std::max<Duration>(kHeartbeatInterval, std::chrono::milliseconds(echo.interval_ms));
  next_heartbeat_ = last_heartbeat_ + interval;
  if (options_.on_echo) options_.on_echo(run_);
  const std::lock_guard lock(mutex_);
  contact_.heard = Clock::now();
  contact_.echo_due = contact_.heard + interval;
  interval_ = interval;
  contact_.standby = echo.standby;
  if (echo.standby != offered_) contact_.appointment.reset();
}

void AgentSession::OnRefusal(const Refusal& refusal, const Address& broker) {
  std::unique_lock lock(mutex_);
  contact_.refused = !refusal.passing;
  const Duration patience = contact_.ever_welcomed ? 0s : options_.refusal_patience;
  lock.unlock();
  Complain(
      fmt::format("the broker at {} refused this agent: {}", broker.ToString(), refusal.reason),
      refusal.passing ? kBrokerPatience : patience);
}

bool AgentSession::OnRequest(Connection& connection, Request request) {
  if (request.shares.size() != 1) return false;
  const uint64_t id = request.id;
  const auto answer = std::make_shared<Answer>(std::move(request), clock_, wakeup_);
  if (answers_.size() >= kMaxOpenAnswers) {
    const Unanswered busy{answer->Ranks(), {Reason::kAgentBusy}};
    return connection.Send(Reply{.id = id, .unanswered = {busy}, .done = true});
  }
  // The broker waits for a sign of life, and the answer may take long.
  sign_due_ = std::min(sign_due_, Clock::now() + kHeartbeatInterval);
  options_.on_request(answers_[id] = answer);
  return true;
}

bool AgentSession::Handle(Connection& connection, Message& message, const Address& broker) {
  if (const auto* welcome = std::get_if<Welcome>(&message)) {
    OnWelcome(*welcome);
  } else if (const auto* echo = std::get_if<HeartbeatEcho>(&message)) {
    OnEcho(*echo);
  } else if (auto* appointment = std::get_if<Appointment>(&message)) {
    const std::lock_guard lock(mutex_);
    contact_.appointment = std::move(*appointment);
  } else if (const auto* refusal = std::get_if<Refusal>(&message)) {
    OnRefusal(*refusal, broker);
    return false;
  } else if (auto* request = std::get_if<Request>(&message)) {
    return OnRequest(connection, std::move(*request));
  } else if (const auto* credit = std::get_if<Credit>(&message)) {
    if (answers_.contains(credit->id)) answers_[credit->id]->AddCredit(credit->bytes);
  } else if (const auto* cancel = std::get_if<Cancel>(&message)) {
    if (auto open = answers_.extract(cancel->id)) open.mapped()->Abandon();
  }
  return true;
}

bool AgentSession::Flush(Connection& connection) {
  const Instant now = Clock::now();
  Heartbeat heartbeat{BrokerClock::Stamp(), clock_.WallOffset()};
  std::unique_lock lock(mutex_);
  if (now >= report_due_) {
    report_due_ = Instant::max();
    heartbeat.report = sent_ = published_;
    heartbeat.urgent = urgent_;
  }
  const bool beats = heartbeat.report || now >= std::min(next_heartbeat_, sign_due_);
  if (beats) contact_.echo_due = std::min(contact_.echo_due, now + kHeartbeatInterval);
  lock.unlock();
  if (beats) {
    last_heartbeat_ = now;
    next_heartbeat_ = now + kHeartbeatInterval;
    sign_due_ = Instant::max();
    if (!connection.Send(heartbeat)) return false;
  }
  for (auto it = answers_.begin(); it != answers_.end();) {
    bool done = false;
    while (auto reply = done ? std::nullopt : it->second->NextReply()) {
      done = reply->done;
      sign_due_ = Instant::max();
      if (!connection.Send(std::move(*reply))) return false;
    }
    it = done ? answers_.erase(it) : std::next(it);
  }
  return true;
}

void AgentSession::OnRejected(const Address& broker) {
  // A broker that dies during the handshake looks the same, but not several times running.
  constexpr int kRejectionsToBeSure = 3;
  if (++rejections_ != kRejectionsToBeSure) return;
  // A foreign program on the port is reported by the launcher on its host.
  if (Knock(broker) == Listener::kZeroMq) {
    Complain(ExplainRejection(broker, Listener::kZeroMq), 0s);
  }
}

void AgentSession::Complain(const std::string& trouble, Duration patience) {
  if (complained_ || Clock::now() - alone_since_ < patience) return;
  complained_ = true;
  options_.on_trouble(trouble);
}

}  // namespace hangscope
