// What a process and its sidecar say on the sidecar's standard input, a stream socket. Both
// come from one build, so this is not a stable interface.
//
// Until it is ready the sidecar's stderr is that socket too, and the process's own waits as
// kSidecarStderrFd. So the process reads any complaints, and then a NUL and a SidecarReady.
// A byte from the process asks the sidecar to let it go; the line's end says that it has died.
#pragma once

#include <sys/types.h>

namespace hangscope::probe {

inline constexpr int kSidecarStderrFd = 3;

struct SidecarReady {
  pid_t pid;
  bool may_read;          // without the process's leave
  char agent_socket[64];  // ending in a NUL
};

}  // namespace hangscope::probe
