// Answers the agent's requests, and keeps them out of the way of the process's exit.
#pragma once

#include <mutex>

#include "rank_agent/probe/range_log.h"

namespace hangscope::probe {

class RequestService {
 public:
  RequestService();

  // For the probe's thread.
  void Answer(const AgentRequest& request, Reply reply);
  // Waits for handlers under way, and refuses the rest.
  void Close();

  RangeLog& Ranges() { return ranges_; }

 private:
  std::vector<std::string> TorchsHandlers();
  void CallHandler(const std::string& name, Reply reply);

  RangeLog ranges_;
  std::mutex gate_;
  bool closed_ = false;
};

}  // namespace hangscope::probe
