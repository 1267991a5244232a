// Where a thread waits in native code, found without pausing it although waits for a GPU spin.
#pragma once

#include "rank_agent/inspect/unwinder.h"

namespace hangscope {

// Innermost first. A sleeping thread's frames are exact. Of a running thread Linux gives no
// registers, so this searches its stack for a call into CUDA or NCCL that unwinds, frame by frame,
// to the thread's start. What a finished call left behind can pass for that until later calls
// overwrite it. Empty if there is none.
Stack FindWaitingFrames(const ProcessView& process, Unwinder& unwinder, pid_t thread);

// CUDA's or HIP's driver or runtime.
bool IsGpuLibrary(std::string_view path);
// Whether the innermost frames, apart from the system's own, are in one of those.
bool InGpuLibrary(const Stack& frames);
// Whether a frame's function begins so.
bool InFunction(const Stack& frames, std::string_view name);

}  // namespace hangscope
