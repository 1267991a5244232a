// The output of `request stacks` for programs. stack_tree.h has that for people.
#pragma once

#include <string>
#include <vector>

#include "schemas/bus/messages.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

std::string StacksJson(const StacksAnswer& stacks, const std::vector<Unanswered>& unanswered);
// A line a stack: its frames from the outermost, between semicolons, and how many threads have it.
std::string StacksFolded(const StacksAnswer& stacks);

}  // namespace hangscope
