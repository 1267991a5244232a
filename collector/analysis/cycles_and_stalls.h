// Judges waits that no single rank outside them holds up: cycles, and operations that every member
// has entered.
#pragma once

#include <vector>

#include "collector/analysis/waits/wait_graph.h"

namespace hangscope {

std::vector<Finding> JudgeCyclesAndStalls(const Scene& scene, const std::vector<Sink>& sinks);

}  // namespace hangscope
