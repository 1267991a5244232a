// Finds the CPython interpreter in a process, from the symbols that it exports.
#pragma once

#include <cstdint>

#include "rank_agent/inspect/proc/process_view.h"

namespace hangscope {

struct PythonRuntime {
  uint64_t state = 0;      // the address of _PyRuntime
  uint64_t code_type = 0;  // of PyCode_Type
  int minor_version = 0;   // 9 stands for anything before 3.10
};

// Throws Error if the process has no interpreter.
PythonRuntime FindPythonRuntime(const ProcessView& process);

}  // namespace hangscope
