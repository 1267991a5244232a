// How much memory a process has left, and where it takes more.
#pragma once

#include <sys/types.h>

#include <string>

#include "schemas/payloads/stacks.h"

namespace hangscope {

struct MemoryUse {
  std::string cgroup;  // empty for the host
  int64_t used = 0;    // without the page cache, which the kernel takes back
  int64_t limit = 0;
};

struct MemoryCgroup {
  std::string name;
  bool unified = false;
};

// Those of a /proc/PID/cgroup, each followed by all above it.
std::vector<MemoryCgroup> MemoryCgroupsIn(std::string_view listing);
// Of whichever has the lowest limit: the host, its cgroup, or one above that.
MemoryUse ReadMemoryAround(pid_t pid);

// Watches for a moment, without pausing it. Empty unless its main thread is caught in the act.
Stack FindGrowth(pid_t pid);

}  // namespace hangscope
