// Says so, once, when a Python rank has made a process group without our hooks.
#pragma once

#include <vector>

#include "schemas/payloads/processes.h"

namespace hangscope {

// For one thread. It reads /proc only every few seconds, however often it is called.
void WarnOfLostHooks(const std::vector<ProcessInfo>& ranks);

}  // namespace hangscope
