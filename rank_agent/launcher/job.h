// The user's command, started and ended exactly as if there were no launcher in between.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "rank_agent/inspect/proc/process.h"

namespace hangscope {

// What the launcher was given and must hand on, since it changes these for itself.
struct InheritedSignals {
  sigset_t mask;
  struct sigaction on_child;
};

// Blocks every signal, so that the launcher reads them from a descriptor.
InheritedSignals TakeOverSignals();

// Replaces this process. If that fails, says why and exits as a shell would.
[[noreturn]] void Exec(const std::vector<std::string>& command);

// `additions` go into the job's environment. Returns its pid, or -1.
pid_t StartJob(const std::vector<std::string>& command, const Environment& additions,
               const InheritedSignals& signals);

// Gives this process the signal's default action: it dies, or stops until continued.
void SufferSignal(int signal);
[[noreturn]] void EndLike(int wait_status);

}  // namespace hangscope
