// The output of `request stacks`.
#pragma once

#include <string>
#include <vector>

#include "schemas/rank_directory.h"
#include "schemas/stacks.h"

namespace hangscope {

std::string StacksText(const std::vector<StackGroup>& groups, const RankDirectory& directory,
                       const std::vector<Unanswered>& unanswered);
std::string StacksJson(const std::vector<StackGroup>& groups,
                       const std::vector<Unanswered>& unanswered);

}  // namespace hangscope
