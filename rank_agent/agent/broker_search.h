// Keeps an agent with the job's broker: learns from the ranks where the job meets, and follows the
// standby when the first node is lost. Knocking takes seconds, so it has a thread of its own.
#pragma once

#include <mutex>

#include "broker/client/agent_session.h"
#include "rank_agent/agent/processes/process_tracker.h"
#include "rank_agent/ipc/launcher_line.h"

namespace hangscope {

class BrokerSearch {
 public:
  struct Options {
    Address home;  // where the broker is while all is well
    Learning learning = Learning::kNever;
    bool may_stand_by = false;
  };

  explicit BrokerSearch(Options options) : options_(std::move(options)) {}

  [[noreturn]] void Run(AgentSession& session, ProcessTracker& tracker);
  // Any thread. Fills in what concerns the standby.
  void Introduce(const Address& broker, Hello& hello);

 private:
  void Follow(AgentSession& session, const AgentSession::Contact& contact);
  void Learn(const AgentSession::Contact& contact, const ProcessTracker::View& view);
  void Move(AgentSession& session, const AgentSession::Contact& contact, const Address& broker);

  const Options options_;
  std::optional<Address> store_;
  std::mutex mutex_;
  std::vector<AgentEntry> lost_;
};

// The store of a world that has ranks under other launchers too; or of any, if we have no broker.
std::optional<Address> SharedStore(const std::map<Slot, LocalRank>& ranks, Learning learning,
                                   int64_t now_ns);

}  // namespace hangscope
