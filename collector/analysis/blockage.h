// Turns the wait graph's sinks into findings. Only what nobody else can release is ever blamed.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"
#include "collector/analysis/waits/wait_graph.h"

namespace hangscope {

// `mismatches` are the findings so far, whose consequences are not reported again. Their waiting
// ranks are filled in.
std::vector<Finding> FindBlockages(const Evidence& evidence, std::vector<Finding>& mismatches);

}  // namespace hangscope
