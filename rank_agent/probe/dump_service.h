// Answers the agent's requests, and keeps them out of the way of the process's exit.
#pragma once

#include <mutex>

#include "rank_agent/probe/label_log.h"
#include "rank_agent/probe/range_log.h"
#include "rank_agent/probe/transfer_log.h"

namespace hangscope::probe {

class DumpService {
 public:
  DumpService();

  // For the probe's thread.
  void Answer(const DumpRequest& request, Reply reply);
  // Waits for handlers under way, and refuses the rest.
  void Close();

  TransferLog& Transfers() { return transfers_; }
  LabelLog& Labels() { return labels_; }
  RangeLog& Ranges() { return ranges_; }

 private:
  std::vector<std::string> TorchsHandlers();
  void CallHandler(const std::string& name, Reply reply);

  TransferLog transfers_;
  LabelLog labels_;
  RangeLog ranges_;
  std::mutex gate_;
  bool closed_ = false;
};

}  // namespace hangscope::probe
