// What a launcher and its agent say on the agent's standard input, beside the errands of access.h.
// Both come from one build, so this is not a stable interface.
#pragma once

#include <sys/types.h>

namespace hangscope {

// Before the attached ranks on the agent's command line: they have called hangscope_start.
inline constexpr char kInvitedWord[] = "invited";

// From the launcher. kLetGo says that the attached ranks live on, and are ours no more.
struct LauncherNews {
  enum Kind { kAskedToEnd, kJobEnded, kLetGo } kind;
  pid_t job = 0;
  int wait_status = 0;
};

// From the agent, as a message of one byte.
inline constexpr char kAgentWelcomed = '+';
inline constexpr char kEndTheJob = '!';

}  // namespace hangscope
