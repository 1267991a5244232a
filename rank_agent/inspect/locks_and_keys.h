// The lock or the store's key that a Python thread waits for, which its system call does not name.
#pragma once

#include "rank_agent/inspect/python/python_reader.h"

namespace hangscope {

// Both give a resource of no kind if there is none, and throw TornRead.

// For a thread with these `frames`. Unless they are a lock library's, it must be `napping`.
Resource PolledLock(pid_t pid, PythonReader& python, const PythonReader::Thread& thread,
                    const Stack& frames, bool napping);
// What an earlier call has left on the value stack can pass for one: check the native frames.
Resource KeyInCall(PythonReader& python, const PythonReader::Thread& thread);

// Whether other hosts may see that file.
bool IsOnSharedFileSystem(const std::string& path);

}  // namespace hangscope
