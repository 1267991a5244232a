// Reads the ring of a rank's NCCL plugin, which needs nothing of the rank. Thread-safe.
#pragma once

#include <sys/types.h>

#include <memory>

#include "rank_agent/agent/collectives/nccl_twins.h"
#include "schemas/payloads/collectives.h"

namespace hangscope {

namespace nccl {
struct Ring;
}

class NcclRecords {
 public:
  // `descriptor` is the process's own. Throws Error.
  NcclRecords(pid_t pid, int descriptor);

  // Grows whenever an operation is launched or ends.
  uint64_t Progress() const;
  RankCollectives Read() const;
  NcclTwins& Twins() { return twins_; }

 private:
  std::shared_ptr<const nccl::Ring> ring_;
  NcclTwins twins_;
};

}  // namespace hangscope
