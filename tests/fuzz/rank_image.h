// A rank's memory as an input. It is put at a fixed place, so that it can hold pointers into
// itself. Its first byte chooses the version of Python.
#pragma once

#include <string>

#include "rank_agent/agent/collectives/torch_layout.h"
#include "rank_agent/inspect/python/python_runtime.h"

namespace hangscope::fuzz {

inline constexpr uint64_t kImageStart = 0x2000'0000;
// Past the interpreter's runtime: a flight recorder, or a pointer to a Python object.
inline constexpr uint64_t kImageSubject = kImageStart + 1024;

// Into our own memory, in place of the last.
PythonRuntime LoadImage(std::string_view image);

// One thread, whose `self` has an attribute of each kind that we read.
std::string InterpreterImage(int minor_version);
// A ring of three entries that has wrapped.
std::string RecorderImage(const torch_layout::Layout& layout);

}  // namespace hangscope::fuzz
