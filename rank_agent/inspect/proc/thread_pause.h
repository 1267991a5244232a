// Holds one thread of another process still for a moment, through ptrace and with no signal.
#pragma once

#include <sys/types.h>

#include "schemas/base/unique_fd.h"

namespace hangscope {

// Sends the thread's Registers on `socket`, and lets it go when the other end closes or after 50
// ms. Sends nothing if it is, or may be, in a call that a pause would cut short, or cannot be
// stopped in 200 ms.
//
// Call it as the last thing that a thread does: a thread that has not stopped cannot be detached
// from, but the kernel releases it when its tracer ends.
void HoldThread(pid_t pid, pid_t thread, const UniqueFd& socket);

}  // namespace hangscope
