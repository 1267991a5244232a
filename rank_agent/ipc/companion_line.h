// What a process and its companion say on the companion's standard input, a stream socket. Both
// come from one build, so this is not a stable interface.
//
// Until it is ready the companion's stderr is that socket too, and the process's own waits as
// kCompanionStderrFd. So the process reads any complaints, and then a NUL and a CompanionReady.
// A byte from the process asks the companion to let it go; the line's end says that it has died.
#pragma once

#include <sys/types.h>

namespace hangscope::probe {

inline constexpr int kCompanionStderrFd = 3;

struct CompanionReady {
  pid_t pid;
  bool may_read;          // without the process's leave
  char agent_socket[64];  // ending in a NUL
};

}  // namespace hangscope::probe
