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

  struct Options {
    std::string job;            // if empty, that of the first agent
    bool only_by_name = false;  // it refuses even an agent that was given its address
    // A launcher's broker serves one run, and names a standby. Empty for any other.
    std::string run;
  };

  Broker(Peers& peers, Options options) : peers_(peers), options_(std::move(options)) {}

  void OnMessage(PeerId peer, std::string_view bytes, Instant now);
  void OnDisconnect(PeerId peer);
  // Ends overdue requests, answers subscribers, and returns when to call again.
  Instant OnTime(Instant now);
  // The job has ended on this host, so an agent that is new belongs to the next run.
  void CloseRun() { closed_ = true; }

  size_t ConnectedAgents() const { return roster_.ConnectedAgents(); }

 private:
  struct Waiting {
    RosterQuery query;
    Instant asked;
  };

  Message Read(std::string_view bytes);
  void Dispatch(PeerId peer, Message message, Instant now);
  void Admit(PeerId peer, const Hello& hello, Instant now);
  void CheckJobAndRun(const Hello& hello);
  void FromAgent(PeerId peer, Message& message, Instant now);
  void FromCollector(PeerId peer, Message& message, Instant now);
  Instant Due(const Waiting& waiting) const;
  void SendRoster(PeerId peer, const RosterQuery& query, Instant now);
  void BriefStandby();
  void Start(PeerId peer, Request request, Instant now);
  Fanout* Find(PeerId collector, uint64_t id);

  Peers& peers_;
  Options options_;
  bool closed_ = false;
  Roster roster_;
  Instant next_roll_call_;
  Roster::Standby standby_;
  uint64_t standbys_version_ = 0;
  std::unordered_set<PeerId> collectors_;
  std::map<PeerId, Waiting> waiting_;
  std::map<uint64_t, Fanout> fanouts_;
  uint64_t last_id_ = 0;
  int64_t malformed_messages_ = 0;
};

}  // namespace hangscope
