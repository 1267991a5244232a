// The best verdict that stacks alone allow. They show who waits, but not for whom.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/evidence.h"

namespace hangscope {

// Nothing unless some rank has stayed in communication, past init_process_group.
std::vector<Finding> JudgeByStacks(const Evidence& evidence);

}  // namespace hangscope
