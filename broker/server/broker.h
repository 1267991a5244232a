// The broker's logic: admits peers to its one job and routes their messages. It owns no socket and
// reads no steady clock, and runs on one thread.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_set>

#include "broker/server/fanout.h"
#include "broker/server/roster.h"

namespace hangscope {

class Broker {
 public:
  static constexpr size_t kMaxRequestsInFlight = 32;

  // With no `job`, it serves the first one that says hello.
  Broker(Peers& peers, std::string job) : peers_(peers), job_(std::move(job)) {}

  void OnMessage(PeerId peer, std::string_view bytes, Instant now);
  void OnDisconnect(PeerId peer);
  // Ends overdue requests, sends pulses, and returns when to call again.
  Instant OnTime(Instant now);

  size_t ConnectedAgents() const { return roster_.ConnectedAgents(); }

 private:
  Message Read(std::string_view bytes);
  void Dispatch(PeerId peer, Message message, Instant now);
  void Admit(PeerId peer, const Hello& hello, Instant now);
  void FromAgent(PeerId peer, Message& message, Instant now);
  void FromCollector(PeerId peer, const Message& message, Instant now);
  void SendRoster(PeerId peer, const RosterQuery& query, Instant now);
  void Start(PeerId peer, const Request& request, Instant now);
  Fanout* Find(PeerId collector, uint64_t id);

  Peers& peers_;
  std::string job_;
  Roster roster_;
  std::unordered_set<PeerId> collectors_;
  std::unordered_set<PeerId> subscribers_;
  Instant last_pulse_;
  Instant next_pulse_;
  std::map<uint64_t, Fanout> fanouts_;
  uint64_t last_id_ = 0;
  int64_t malformed_messages_ = 0;
};

}  // namespace hangscope
