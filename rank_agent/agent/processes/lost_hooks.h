// Says so, once, when a Python rank has made a process group without our hooks.
#pragma once

#include <vector>

#include "schemas/bus/messages.h"

namespace hangscope {

// For one thread. It reads /proc only every few seconds, however often it is called.
void WarnOfLostHooks(const std::vector<RankInfo>& ranks);

}  // namespace hangscope
