// One thread's native frames, with its Python frames in their places among them.
#pragma once

#include <functional>

#include "rank_agent/inspect/native/unwinder.h"
#include "rank_agent/inspect/python/python_reader.h"

namespace hangscope {

// What to do about a running thread, whose registers Linux does not give.
enum class IfRunning { kGiveUp, kSearch, kPause };

// A blocked thread is read through /proc and notices nothing. With kPause it is paused too, if its
// stack needs more registers and its wait survives that. For kSearch, see waiting_frames.h.
// `read_python` is called while the thread stands still. Throws Error.
Stack ReadMixedStack(const ProcessView& process, Unwinder& unwinder, pid_t thread,
                     IfRunning if_running,
                     const std::function<PythonReader::ThreadStack()>& read_python);

}  // namespace hangscope
