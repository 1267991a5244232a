// Another process's address space: its memory, and what is mapped where. The list is read at
// its first use, since that takes a millisecond and holds up the process's own mmap calls.
// One thread at a time may use a view.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rank_agent/inspect/proc/process_memory.h"

namespace hangscope {

struct Mapping {
  // It points into `line`.
  static Mapping Parse(std::string_view line);

  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  bool executable = false;
  bool deleted = false;
  std::string_view path;  // or a name such as "[vdso]"; empty for plain memory
};

class ProcessView {
 public:
  // Throws Error if the process is gone or we may not read it.
  explicit ProcessView(pid_t process) : pid(process), memory(pid) {}
  ProcessView(const ProcessView&) = delete;

  const std::vector<Mapping>& Mappings() const;
  // The first that ends above the address, or null. A stack may since have grown down to it.
  const Mapping* MappingAbove(uint64_t address) const;
  const Mapping* CodeAt(uint64_t address) const;

  const pid_t pid;
  const ProcessMemory memory;

 private:
  mutable std::string listing_;
  mutable std::vector<Mapping> mappings_;
};

}  // namespace hangscope
