// The three things that need the kernel's leave to trace a process. Yama gives that only to an
// ancestor, so what the agent is refused, it asks the launcher to do. Any thread may call these.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/registers.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

// Throws Error, with the remedy.
UniqueFd OpenMemory(pid_t pid);
// /proc/PID/task/TID/syscall, or nothing. This and the next follow an OpenMemory.
std::string ReadSyscallLine(pid_t pid, pid_t thread);

// The thread stands still while this lives, but for no more than a moment.
class PausedThread {
 public:
  static std::optional<PausedThread> Try(pid_t pid, pid_t thread);

  PausedThread(PausedThread&&) = default;
  // Returns once the thread has been let go.
  ~PausedThread();

  const Registers& State() const { return registers_; }
  bool StillPaused() const;

 private:
  PausedThread() = default;

  UniqueFd holder_;
  Registers registers_;
};

// Whether the process is in a stop that only a PausedThread of ours has caused or hides.
bool PausedByUs(pid_t pid, const ProcessStat& stat);

// For the agent, once: its end of a SOCK_SEQPACKET pair.
void AskAncestorThrough(int socket);
// For the launcher: takes one request from the other end, if there is one. Never blocks or throws.
void ServeAsAncestor(int socket);

}  // namespace hangscope
