// Adds up what a rank moves over TCP, although its sockets come and go. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "schemas/payloads/stacks.h"

namespace hangscope {

class SocketMeter {
 public:
  // Fills in the totals of bytes. With no `processes` nothing is counted, now or by the next call.
  // A connection that opens and closes between two calls goes unseen.
  void Measure(const std::vector<pid_t>& processes, uint64_t awaited_inode, Activity& activity);

 private:
  struct Counts {
    int64_t received = 0;
    int64_t sent = 0;
  };

  std::mutex mutex_;
  std::optional<std::map<uint64_t, Counts>> by_inode_;
  Counts totals_;
  int64_t awaited_ = 0;
};

}  // namespace hangscope
