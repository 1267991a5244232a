// The agent's side of the protocol: hello, heartbeats, replies, and coming back after any loss.
// Run owns the connection; the other calls may come from any thread.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "broker/client/answer.h"
#include "broker/client/connection.h"

namespace hangscope {

class AgentSession {
 public:
  struct Options {
    Address broker;
    // These run on Run's thread. `introduce` fills in who the agent is, for a hello to that broker.
    std::function<void(const Address&, Hello&)> introduce;
    std::function<void(std::shared_ptr<Answer>)> on_request;
    std::function<void(const std::string& run)> on_welcome;  // before the first report is sent
    std::function<void(const std::string& run)> on_echo;     // the broker has that report
    std::function<void(const std::string&)> on_trouble;      // at most once
    // How long a first refusal goes unsaid, while the agent may yet find a broker of its own.
    Duration refusal_patience{};
  };

  // What the agent knows of its broker.
  struct Contact {
    Address broker;
    bool ever_welcomed = false;
    bool refused = false;
    Instant heard = Clock::now();
    Instant echo_due = heard + kHeartbeatInterval;
    std::string standby;
    // If the standby is this agent.
    std::optional<Appointment> appointment;
  };

  explicit AgentSession(Options options)
      : options_(std::move(options)), contact_{options_.broker} {}

  enum class Urgency {
    kCanWait,  // ranks have only become idle, or have moved again
    kUsual,
    kUrgent  // a dying process waits for the watchdog
  };

  void Publish(Report report, Urgency urgency);
  Contact LastContact();
  void MoveTo(const Address& broker);
  void Run();
  void Stop();

  // In place of Run, for a thread that serves many sessions. Serve is due at NextDuty, and when the
  // connection's descriptors or ours are readable. It returns kClosed if the connection is over,
  // and kIdle if nothing came by `deadline`.
  Connection::Event Serve(Connection& connection, const Address& broker, Instant deadline);
  Instant NextDuty();
  int Descriptor() const { return wakeup_->Fd(); }

 private:
  bool Handle(Connection& connection, Message& message, const Address& broker);
  void OnWelcome(const Welcome& welcome);
  void OnEcho(const HeartbeatEcho& echo);
  void OnRefusal(const Refusal& refusal, const Address& broker);
  bool OnRequest(Connection& connection, Request request);
  bool Flush(Connection& connection);
  void OnRejected(const Address& broker);
  // Reports the trouble once the agent has been without a broker for `patience`.
  void Complain(const std::string& trouble, Duration patience);

  const Options options_;
  const std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> moved_ = false;
  std::mutex mutex_;
  Report published_;
  Report sent_;
  Instant report_due_ = Instant::max();
  bool urgent_ = false;
  Duration interval_ = kHeartbeatInterval;
  Contact contact_;

  BrokerClock clock_;
  std::map<uint64_t, std::shared_ptr<Answer>> answers_;
  std::string offered_;
  std::string run_;
  bool welcomed_ = false;
  bool complained_ = false;
  int rejections_ = 0;
  Instant alone_since_ = Clock::now();
  Instant last_heartbeat_;
  Instant next_heartbeat_;
  Instant sign_due_ = Instant::max();
};

}  // namespace hangscope
