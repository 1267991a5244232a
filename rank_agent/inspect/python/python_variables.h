// What can be reached from a frame's variables. It is read from outside, and runs no code.
#pragma once

#include "rank_agent/inspect/python/python_reader.h"

namespace hangscope {

inline constexpr size_t kMostVariables = 3000;

// By names such as "self.control.step" and "batch['ids']", the nearest first, and up to `depth`
// attributes away. A step beyond the first does not go through a private attribute.
PythonObjects::Members Reachable(const PythonObjects& objects, const PythonReader::Scope& scope,
                                 int depth);

// Of the innermost call of that function; empty if there is none, or if it returns meanwhile.
std::map<std::string, std::string> PlainVariables(PythonReader& python,
                                                  const PythonReader::Thread& thread,
                                                  const Frame& function);

}  // namespace hangscope
