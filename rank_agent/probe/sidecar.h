// For a process that has no launcher: runs `hangscope --beside`, which does the launcher's work for
// this one process. Thread-safe.
#pragma once

#include <string>

namespace hangscope::probe {

// As hangscope_start. `remarks` gets what there is to tell the user, as whole lines.
int StartSidecar(const char* const* options, std::string& remarks);
void StopSidecar();

}  // namespace hangscope::probe
