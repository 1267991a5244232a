// What NCCL's kernels do. They move real data, since DDP and the object collectives read it back.
// Assumed: calls that do not match hang. Real ones may also finish with wrong data.
#pragma once

#include "tests/rig/nccl/communicator.h"

namespace rig {

struct Buffers {
  const void* input;
  void* output;
  int reduction = 0;  // ncclRedOp_t
};

// One communicator's calls within one group.
struct Kernel {
  // On its stream's thread.
  void Run() const;

  Communicator* communicator;
  Stream* stream;
  std::vector<Call> calls;
  std::vector<Buffers> buffers;  // for each call
};

}  // namespace rig
