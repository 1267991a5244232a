// A stretch of one stack as lines for people, with recursion and frameworks' frames folded.
#pragma once

#include <string>
#include <vector>

#include "schemas/payloads/stacks.h"

namespace hangscope {

// The frames from depth `begin` to before `end`, counted and listed from the outermost.
std::vector<std::string> StackLines(const Stack& stack, size_t begin, size_t end, bool full);

}  // namespace hangscope
