// The system call that a thread is blocked in, and what it waits on.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "rank_agent/inspect/proc/process_view.h"
#include "rank_agent/inspect/proc/registers.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

struct TcpSocket;
Resource ResourceOf(const TcpSocket& socket);

struct SystemCall {
  // Nothing if the thread is running or gone.
  static std::optional<SystemCall> Of(pid_t pid, pid_t thread);
  static std::optional<SystemCall> Parse(std::string_view line);

  // Empty if it is blocked outside any call, as in a page fault.
  std::string Name() const;
  Resource Target(const ProcessView& process) const;
  // The seconds within which its timeout ends it, if it has one.
  std::optional<double> Timer(const ProcessView& process) const;
  // If it waits for a pthread mutex, the owner's id as that process sees it. Else 0, or nonsense.
  pid_t MutexOwner(const ProcessView& process) const;
  // The kernel resumes it after a pause, with its timeout intact.
  bool SurvivesPause() const;
  // Only the pc and the stack pointer.
  Registers KnownRegisters() const;

  bool operator==(const SystemCall&) const = default;

  int64_t number = -1;
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;
};

}  // namespace hangscope
