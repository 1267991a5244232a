// Finds ranks that keep a moving job waiting, step after step.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/evidence.h"
#include "collector/analysis/sources/lost_time.h"

namespace hangscope {

// Needs the hosts' clock offsets, so a live job. `where` comes from the snapshot's profiles.
std::vector<Finding> FindStragglers(const Evidence& evidence);

// Makes that the place where the straggler loses its time.
void PointAt(const LostTime& lost, Finding& finding);

}  // namespace hangscope
