#include "rank_agent/inspect/proc/process_memory.h"

#include <climits>

#include "rank_agent/inspect/proc/access.h"

namespace hangscope {

// /proc/PID/mem rather than process_vm_readv, which older container runtimes forbid, and which
// would follow a reused pid.
ProcessMemory::ProcessMemory(pid_t pid) : memory_(OpenMemory(pid)) {}

void ProcessMemory::Copy(uint64_t address, size_t size, void* into) const {
  const ssize_t got = pread(memory_.Get(), into, size, static_cast<off_t>(address));
  if (got == 0) throw Error("the process has exited");
  if (got != static_cast<ssize_t>(size)) throw TornRead();
}

std::string ProcessMemory::Read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  if (size > 0) Copy(address, size, bytes.data());
  return bytes;
}

std::string ProcessMemory::CString(uint64_t address) const {
  constexpr uint64_t kStep = 256;  // Aligned, so that no read runs into an unmapped page.
  std::string text;
  while (text.size() < PATH_MAX && text.find('\0') == text.npos)
    text += Read(address + text.size(), kStep - (address + text.size()) % kStep);
  return text.substr(0, text.find('\0'));
}

}  // namespace hangscope
