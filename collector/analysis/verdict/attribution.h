// Whose problem a finding is, and what its owner should do.
#pragma once

#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

Attribution Attribute(const Facts& facts, const Finding& finding);

// Equal for two deaths of one kind, at one line and step. Empty if the step is unknown.
std::string SignatureOfDeath(const Verdict& verdict);

}  // namespace hangscope
