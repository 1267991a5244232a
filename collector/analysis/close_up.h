// What a culprit's own state, threads and helpers add to a finding.
#pragma once

#include <vector>

#include "collector/analysis/diagnosis.h"

namespace hangscope {

// The close-up is of the first rank that it implicates.
bool WantsCloseUp(const Finding& finding);
void AddCloseUp(const std::vector<StacksAnswer>& close_ups, Finding& finding);

}  // namespace hangscope
