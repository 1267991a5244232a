// One request in flight: sent to each agent, streamed back to the collector, and ended with a
// reason for every agent that did not finish.
//
// Credit bounds the memory it takes. The bytes that agents may still send, plus those that the
// collector has not yet confirmed, never exceed a fixed window.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "broker/server/peers.h"
#include "broker/server/roster.h"
#include "schemas/base/clock.h"

namespace hangscope {

class Fanout {
 public:
  static constexpr int64_t kWindowBytes = 16 << 20;

  // `id` is the broker's own, unique among all collectors' requests.
  Fanout(Peers& peers, Roster& roster, uint64_t id, PeerId collector, Request request, Instant now);

  void OnReply(PeerId agent, Reply reply);
  void OnCredit(int64_t bytes);
  void OnDisconnect(PeerId peer);
  void OnTime(Instant now);
  // A frozen host must not hold up a look until its deadline. Other requests wait as they were
  // told.
  void DropSilentAgents(Instant now);
  // Tells the agents to stop, and the collector nothing.
  void Abandon();

  bool Over() const { return streams_.empty(); }
  Instant Deadline() const { return deadline_; }
  bool IsFor(PeerId collector, uint64_t collectors_id) const {
    return collector == collector_ && collectors_id == collectors_id_;
  }

 private:
  struct Stream {
    AgentId agent;
    int64_t credit;
    bool queued = false;
    bool streaming = false;
  };

  void Close(PeerId agent, std::optional<Reason> why_unfinished);
  void Grant();
  void SayDone();

  Peers& peers_;
  const Roster& roster_;
  const uint64_t id_;
  const PeerId collector_;
  const uint64_t collectors_id_;
  const Duration timeout_;
  const Instant deadline_;
  const bool patient_;
  std::unordered_map<PeerId, Stream> streams_;
  std::deque<PeerId> starved_;
  std::vector<Unfinished> unfinished_;
  int64_t free_credit_ = 0;
  int64_t unconfirmed_ = 0;
};

}  // namespace hangscope
