// Settles, from all that its logs have said, how a job and each of its ranks has ended.
#pragma once

#include "collector/gather/logs/log_events.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {

// As AddLogs.
bool AddEndings(const LogEvents& events, Snapshot& snapshot);

}  // namespace hangscope
