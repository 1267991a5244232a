// The claims that are left once those that yield to others are gone, each with all that it holds
// up.
#pragma once

#include <vector>

#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

struct Case {
  Claim claim;
  Trail trail;
  bool after_failure = false;  // it is a failure, or accounts for one
  std::optional<Kind> yields_to;
};

std::vector<Case> MakeDocket(const Facts& facts, const WaitGraph& graph, std::vector<Claim> claims);

}  // namespace hangscope
