// How much data a collective moves, and how fast.
#pragma once

#include <optional>

#include "schemas/payloads/collectives.h"

namespace hangscope {

int64_t BytesOf(const std::vector<TensorShape>& tensors);

// In bytes a second, as nccl-tests defines them. The time includes any wait for other members.
struct Bandwidth {
  double algorithm = 0;
  double bus = 0;
};

Bandwidth BandwidthOf(const Call& call, const ProcessGroup& group, int64_t nanoseconds);
// Nothing unless the device's own times are known.
std::optional<Bandwidth> BandwidthOf(const RankCollectives& records,
                                     const CollectiveRecord& record);

}  // namespace hangscope
