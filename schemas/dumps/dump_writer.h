// Writes our records as PyTorch would have dumped them under NCCL, for `torchfrtrace` to read.
// Unlike gloo's own dumps, these have each group's members and each entry's true state.
#pragma once

#include <string>

#include "schemas/payloads/collectives.h"

namespace hangscope {

std::string WriteRecorderPickle(const RankCollectives& collectives);

}  // namespace hangscope
