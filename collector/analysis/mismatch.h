// Finds positions at which a group's members made calls that cannot pair up.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/evidence.h"

namespace hangscope {

// Each finding's `waiting` holds the group's other members, for FindBlockages to narrow down.
std::vector<Finding> FindMismatches(const Evidence& evidence);

}  // namespace hangscope
