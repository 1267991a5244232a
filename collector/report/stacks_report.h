// The output of `request stacks` for programs. stack_tree.h has that for people.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/stacks.h"
#include "schemas/payloads/unanswered.h"

namespace hangscope {

std::string StacksJson(const StacksAnswer& stacks, const std::vector<Unanswered>& unanswered);
// A line a stack: its frames from the outermost, between semicolons, and how many threads have it.
std::string StacksFolded(const StacksAnswer& stacks);

}  // namespace hangscope
