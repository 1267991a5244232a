// Calls PyTorch's flight recorder through its exported C++ functions, which need the GIL only
// for call sites.
#pragma once

#include <optional>
#include <string>

#include "rank_agent/probe/wire.h"

namespace hangscope::probe {

// A pickle, or nothing if this PyTorch records nothing for that backend.
// Call it only after a process group has been made: the first call fixes the recorder's size.
// Lets PyTorch's exceptions through.
std::optional<std::string> DumpRecorder(const std::string& backend, DumpKind kind);

}  // namespace hangscope::probe
