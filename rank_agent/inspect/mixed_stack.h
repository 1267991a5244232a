// One thread's native frames, with its Python frames in their places among them.
#pragma once

#include <functional>

#include "rank_agent/inspect/python_reader.h"
#include "rank_agent/inspect/unwinder.h"

namespace hangscope {

// A blocked thread is read through /proc and notices nothing. With `may_pause`, one that is running
// is paused, as is one whose stack needs more registers and whose wait survives that.
// `read_python` is called while the thread stands still. Throws Error.
Stack ReadMixedStack(const ProcessView& process, Unwinder& unwinder, pid_t thread, bool may_pause,
                     const std::function<PythonReader::ThreadStack()>& read_python);

}  // namespace hangscope
