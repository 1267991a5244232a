// Which process is which rank, under which agent, and when that agent was last heard.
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
  // Whom to ask for some ranks, and why the rest cannot be asked.
  struct Plan {
    std::map<PeerId, RankSet> ranks_by_agent;
    std::vector<Unanswered> unreachable;
  };

  // Both throw Error for a rank out of bounds.
  void OnHello(PeerId peer, const Hello& hello, Instant now);
  // Returns when the agent is to send its next.
  Duration OnHeartbeat(PeerId peer, const Heartbeat& heartbeat, Instant now);
  void OnDisconnect(PeerId peer);

  bool IsAgent(PeerId peer) const { return connected_.contains(peer); }
  size_t ConnectedAgents() const { return connected_.size(); }

  // Both throw Error if `ranks` names one that the job does not have.
  Plan PlanFor(const std::optional<RankSet>& ranks, Instant now, bool exited_too = false) const;
  RosterPage Describe(const std::optional<RankSet>& ranks, Instant now) const;
  Pulse TakePulse(Instant now) const;

 private:
  struct Agent {
    std::string id;
    std::string host;
    PeerId peer = kNoConnection;
    Instant last_heard;
    ClockOffset clock;
    RankSet ranks;
    Duration interval = kHeartbeatInterval;

    bool Heard(Instant now) const {
      return peer != kNoConnection && now - last_heard < interval + kSilentAfter;
    }
  };
  struct Claim {
    Agent* agent;
    RankInfo info;
  };

  void Update(Agent& agent, RankInfo info);
  void Withdraw(Agent& agent, const RankSet& ranks);
  void Release(Agent& agent, Rank rank);
  void ForgetIfIdle(const Agent& agent);
  Rank WorldSize() const;
  RankSet Select(const std::optional<RankSet>& ranks) const;

  // By the agent's own id. An entry outlives its connection for as long as it claims a rank.
  std::unordered_map<std::string, Agent> agents_;
  std::unordered_map<PeerId, Agent*> connected_;
  // One claim a rank, unless live processes compete for it.
  std::map<Rank, std::vector<Claim>> claims_;
};

}  // namespace hangscope
