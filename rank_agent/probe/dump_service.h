// Answers the agent's requests for dumps, and keeps them out of the way of the process's exit.
#pragma once

#include <atomic>
#include <mutex>

#include "rank_agent/probe/transfer_log.h"

namespace hangscope::probe {

class DumpService {
 public:
  // For the probe's thread. Takes over `reply`.
  void Answer(const DumpRequest& request, int reply);
  // Waits for dumps under way, and refuses the rest.
  void Close();

  TransferLog& Transfers() { return transfers_; }

 private:
  void Reply(const DumpRequest& request, int reply, std::timed_mutex& gate);

  TransferLog transfers_;
  std::timed_mutex plain_gate_;
  std::timed_mutex call_sites_gate_;
  std::atomic<bool> call_sites_under_way_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace hangscope::probe
