// Reads the ring of a rank's NCCL plugin, which needs nothing of the rank. Thread-safe.
#pragma once

#include <sys/types.h>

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
  NcclRecords(const NcclRecords&) = delete;
  ~NcclRecords();

  // Grows whenever an operation is launched or ends.
  uint64_t Progress() const;
  RankCollectives Read() const;
  NcclTwins& Twins() { return twins_; }

 private:
  const nccl::Ring* ring_ = nullptr;
  NcclTwins twins_;
};

}  // namespace hangscope
