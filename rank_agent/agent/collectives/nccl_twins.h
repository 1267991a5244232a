// Keeps a call that both PyTorch and our NCCL plugin recorded from counting twice. PyTorch's record
// stays, with its group's name and its call site, and gains the plugin's times. Thread-safe.
#pragma once

#include <mutex>
#include <set>
#include <string>

#include "schemas/payloads/collectives.h"

namespace hangscope {

class NcclTwins {
 public:
  // `plugins` must have been read before `into`, which holds PyTorch's records if there are any.
  void Merge(RankCollectives plugins, RankCollectives& into);

 private:
  std::mutex mutex_;
  std::set<std::string> pytorchs_;  // the communicators ever seen to be PyTorch's
};

}  // namespace hangscope
