// Where a thread waits in native code, found without pausing it although waits for a GPU spin.
#pragma once

#include "rank_agent/inspect/native/unwinder.h"

namespace hangscope {

// Of a running thread Linux gives no registers. This searches its stack for a call into CUDA, NCCL
// or MPI that unwinds, frame by frame, to the thread's start. What a finished call left behind can
// pass for that, if the thread has since made only shallow calls through pointers.
std::optional<NativeStack> SearchRunningStack(const ProcessView& process, Unwinder& unwinder,
                                              pid_t thread);
// Of a sleeping thread it gives no frame pointer. Where a frame needs that, this takes the first
// place above it from which the rest unwinds.
NativeStack UnwindSleepingStack(const ProcessView& process, Unwinder& unwinder,
                                const ThreadImage& image);
// Innermost first, by whichever of those applies.
Stack FindWaitingFrames(const ProcessView& process, Unwinder& unwinder, pid_t thread);
// Of a thread that has told its own registers, and stays below them.
Stack FramesAbove(const ProcessView& process, const Registers& registers);

// CUDA's or HIP's driver or runtime.
bool IsGpuLibrary(std::string_view path);
// Whether the innermost frames, apart from the system's own, are in one of those.
bool InGpuLibrary(const Stack& frames);
// Whether a frame's function begins so.
bool InFunction(const Stack& frames, std::string_view name);

}  // namespace hangscope
