// A process of this agent's that claims a rank, or is a part.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "rank_agent/agent/processes/probe_link.h"
#include "rank_agent/agent/processes/socket_meter.h"
#include "schemas/base/error.h"

namespace hangscope {

struct LocalRank {
  struct Totals {
    int64_t age_ns = 0;
    int64_t cpu_ns = 0;
    int64_t io_bytes = 0;
  };

  ProcessInfo info;
  Rank number = 0;                   // by which the request at hand knows it
  std::shared_ptr<ProbeLink> probe;  // null until it has stated its rank, failed or called us
  // How many threads are reading this process. Shared by all copies.
  std::shared_ptr<std::atomic<int>> readers = std::make_shared<std::atomic<int>>(0);
  std::shared_ptr<SocketMeter> sockets = std::make_shared<SocketMeter>();
  std::shared_ptr<Totals> last_look = std::make_shared<Totals>();
  std::vector<pid_t> helpers;
  bool scripted = false;  // a shell with the same rank started it
  Stack traceback;

  const Membership& InForce() const { return info.memberships.back(); }
  // Where its world begins, in the numbers of the request at hand.
  Rank Offset() const { return number - InForce().rank; }
  // Of a rank that has joined. That it has is remembered across a restart, but its link is not.
  ProbeLink& Probe() const {
    if (!probe) throw Error("its agent was restarted, and it has not connected again");
    return *probe;
  }
};

}  // namespace hangscope
