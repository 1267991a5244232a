// A rank's records under the keys of PyTorch's own JSON dump, for scripts that read those.
#pragma once

#include <string>

#include "schemas/payloads/collectives.h"

namespace hangscope {

// Drops the records and counters of the other kind of backend.
void KeepBackend(RankCollectives& records, bool nccl);

// Both are indented, and ASCII.
std::string RecorderJson(const RankCollectives& records);
std::string GroupStatusJson(const RankCollectives& records);

}  // namespace hangscope
