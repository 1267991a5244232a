// The agents of the job: when each was last heard, and what it last reported. It knows no rank.
// Heartbeats slow down as the job grows: at one a second, 16,384 agents kept two cores too busy to
// finish connecting. A missed answer usually shows a silent host sooner.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "broker/server/peers.h"
#include "schemas/base/clock.h"

namespace hangscope {

class Roster {
 public:
  void OnHello(PeerId peer, const Hello& hello, Instant now);
  // Returns when the agent is to send its next. Throws Error for a report that is too large.
  Duration OnHeartbeat(PeerId peer, Heartbeat heartbeat, Instant now);
  // An agent that is asked must show a sign of life, however seldom its heartbeats are.
  void OnAsked(PeerId peer, Instant now);
  void OnReply(PeerId peer, Instant now) { Hear(*connected_.at(peer), now); }
  void OnDisconnect(PeerId peer);
  // Notices agents that have fallen silent.
  void OnTime(Instant now);

  bool IsAgent(PeerId peer) const { return connected_.contains(peer); }
  // Whether it has fallen silent with no word since it was last asked.
  bool IgnoresRequests(PeerId peer) const;
  size_t ConnectedAgents() const { return connected_.size(); }
  // kNoConnection unless it is connected.
  PeerId PeerOf(AgentId id) const;

  // Each change raises it.
  uint64_t Version() const { return version_; }
  uint64_t UrgentVersion() const { return urgent_version_; }
  // What has changed since the query's version, on one page.
  RosterPage Describe(const RosterQuery& query) const;

  struct Standby {
    PeerId peer = kNoConnection;
    std::string address;
  };
  // One agent that has offered to be, for as long as it is heard.
  Standby ChooseStandby();
  // Nothing unless one of the agents on the broker's host has changed since that version.
  std::optional<Appointment> AppointmentSince(uint64_t version) const;

 private:
  struct Agent {
    AgentEntry entry;
    PeerId peer = kNoConnection;
    Instant silent_at;
    std::optional<Instant> asked;
    uint64_t version = 0;
    std::string standby;
  };

  Agent& Named(const std::string& name);
  void Hear(Agent& agent, Instant now);
  void SetHearing(Agent& agent, Hearing hearing);
  void ForgetTheLongGone();
  Duration Interval() const;

  // An agent outlives its connection, since how its processes ended is evidence.
  std::map<AgentId, Agent> agents_;
  std::unordered_map<std::string, AgentId> ids_;
  std::unordered_map<PeerId, Agent*> connected_;
  std::map<AgentId, const Agent*> on_our_host_;
  std::map<AgentId, const Agent*> volunteers_;  // those that are heard
  // The longest that an agent has lately taken to show that sign, and when it did.
  Duration slowest_{};
  Instant slowest_at_;
  AgentId standby_ = 0;
  AgentId last_id_ = 0;
  size_t most_connected_ = 0;
  uint64_t version_ = 1;
  uint64_t urgent_version_ = 0;
  uint64_t forgot_at_ = 1;
};

}  // namespace hangscope
