// What a launcher and its agent say on the agent's standard input, beside the errands of access.h.
// Both come from one build, so this is not a stable interface.
#pragma once

#include <sys/types.h>

namespace hangscope {

// From the launcher.
struct LauncherNews {
  enum Kind { kAskedToEnd, kJobEnded } kind;
  pid_t job = 0;
  int wait_status = 0;
};

// From the agent, as a message of one byte.
inline constexpr char kAgentWelcomed = '+';
inline constexpr char kEndTheJob = '!';

}  // namespace hangscope
